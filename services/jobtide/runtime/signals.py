"""How a long-running command ends. Every service survives being killed, so it never has to wait."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time

log = logging.getLogger(__name__)

# Kubernetes kills after 30 s.
_GRACE_SECONDS = 25
# `timeout` signals the process and then its group, which is one request.
_ECHO_SECONDS = 0.2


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
        began = time.monotonic()
        with contextlib.suppress(TimeoutError):
            while True:
                receiver.settimeout(max(began + grace_seconds - time.monotonic(), 0.001))
                (number,) = receiver.recv(1)
                if time.monotonic() - began > _ECHO_SECONDS:
                    os._exit(128 + number)
        log.error("still busy after %g s: the rest is left to the next start", grace_seconds)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
    return stop
