"""What an unexpected exception does, in whichever thread: it is logged, and the process ends."""

import logging
import os
import sys
import threading
import traceback

from jobtide.runtime.errors import JobtideError
from jobtide.runtime.escapes import escaped

log = logging.getLogger(__name__)


def exit_when_a_thread_dies() -> None:
    """From now on, an exception that ends any thread ends the process, with a non-zero status.

    A service without one of its threads would look alive and do nothing. Every service survives
    being killed, so nothing is cleaned up first.
    """
    threading.excepthook = _exit_for_thread
    sys.excepthook = lambda kind, error, trace: _print_traceback(error)


def _exit_for_thread(death: threading.ExceptHookArgs) -> None:
    error, status = death.exc_value, 1
    try:
        name = death.thread.name if death.thread else "unknown"
        if isinstance(error, JobtideError):
            status = error.exit_status
            log.error("the thread %s has failed: %s", name, error)
        else:
            log.error("the thread %s has died, so the process ends", name, exc_info=error)
    finally:
        os._exit(status)


def _print_traceback(error: BaseException) -> None:
    for line in "".join(traceback.format_exception(error)).rstrip("\n").split("\n"):
        print(escaped(line), file=sys.stderr)
