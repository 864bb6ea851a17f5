"""How a long-running command ends. Every service survives being killed, so it never has to wait."""

import logging
import os
import signal
import socket
import threading

log = logging.getLogger(__name__)

# Kubernetes kills after 30 s.
_GRACE_SECONDS = 25


def stop_on_signals(grace_seconds: float = _GRACE_SECONDS) -> threading.Event:
    """Set by the first SIGTERM or SIGINT. A second one ends the process, as does the grace."""
    stop = threading.Event()
    # A handler runs only once the main thread is back from librdkafka, which can take a minute.
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: None)

    def wait() -> None:
        receiver.recv(1)
        stop.set()
        receiver.settimeout(grace_seconds)
        try:
            os._exit(128 + receiver.recv(1)[0])
        except TimeoutError:
            log.error("still busy after %g s: the rest is left to the next start", grace_seconds)
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
    return stop
