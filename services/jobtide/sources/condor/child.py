"""One call in a process of its own, which can be killed.

HTCondor's bindings hold the GIL and ignore signals while they wait, so threads are no help.
"""

import gc
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic, TypeVar

Result = TypeVar("Result")

# Forking the service itself would copy librdkafka's threads' locks, and all of its memory.
_CONTEXT = multiprocessing.get_context("forkserver")
# Starting a process polls all the others, which is not safe while another thread ends one.
_LOCK = threading.Lock()
_EVERY_CALL_IMPORTS = ("__main__", __name__, "pkgutil", "multiprocessing.popen_forkserver")
# In /proc/PID/stat, counted from the field after the command's name.
_STATE_FIELD, _CPU_FIELDS = 0, slice(11, 13)
_MAX_ERROR_CHARS = 1000


@dataclass
class CallOutcome(Generic[Result]):
    """A call's result, or the reason why it has none."""

    result: Result | None
    error: str | None
    # Zero for a call that was never started.
    seconds: float


def preload(*modules: str) -> None:
    """Import these modules once in the fork server. It has no effect once a call has started."""
    _CONTEXT.set_forkserver_preload([*_EVERY_CALL_IMPORTS, *modules])
    # Each call fills fresh memory, which huge pages make cheaper.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


class ChildCall(Generic[Result]):
    """A call in progress: its process, and the pipe on which its outcome arrives."""

    def __init__(self, function: Callable[[], Result], timeout: float) -> None:
        """Start it. Raises OSError or EOFError when out of processes, descriptors or memory."""
        self.receiver, sender = _CONTEXT.Pipe(duplex=False)
        arguments = function, sender, timeout
        self._process = _CONTEXT.Process(target=_run_in_child, args=arguments, daemon=True)
        with sender, _LOCK:
            self._process.start()
        self.timeout = timeout
        self.start_monotonic = self._last_work = time.monotonic()
        self._cpu_ticks: list[bytes] = []

    def outcome(self) -> CallOutcome[Result] | None:
        """None while it runs. An answer that has arrived counts, even after the deadline."""
        seconds = time.monotonic() - self.start_monotonic
        if not self.receiver.poll():
            return self._timed_out() if seconds >= self.timeout else None
        try:
            outcome: CallOutcome[Result] = self.receiver.recv()
        except (EOFError, OSError):
            with _LOCK:
                self._process.join()
            status = self._process.exitcode
            if status == -signal.SIGALRM:
                return self._timed_out()
            return CallOutcome(None, f"the query's process died with status {status}", seconds)
        return outcome

    def silent_seconds(self) -> float:
        """For how long the process has used no CPU time, as the calls of this method have seen."""
        try:
            stat = Path(f"/proc/{self._process.pid}/stat").read_bytes()
        except OSError:
            return time.monotonic() - self._last_work
        fields = stat.rpartition(b")")[2].split()
        # A process that waits for a core is working too.
        if fields[_STATE_FIELD] == b"R" or fields[_CPU_FIELDS] != self._cpu_ticks:
            self._cpu_ticks, self._last_work = fields[_CPU_FIELDS], time.monotonic()
        return time.monotonic() - self._last_work

    def end(self) -> None:
        with _LOCK:
            if self._process.is_alive():
                self._process.kill()
            self._process.join()
            self._process.close()
        self.receiver.close()

    def _timed_out(self) -> CallOutcome[Result]:
        return CallOutcome(None, f"no answer within {self.timeout:.3g} s", self.timeout)


def _run_in_child(function: Callable[[], Result], sender: Connection, timeout: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The alarm ends this process even if the service has been killed.
    signal.alarm(math.ceil(timeout) + 1)
    # Collecting garbage would copy every page that this short-lived process shares with its parent.
    gc.disable()
    start = time.monotonic()
    try:
        result, reason = function(), None
    except Exception as error:
        result, reason = None, (" ".join(str(error).split()) or repr(error))[:_MAX_ERROR_CHARS]
    signal.alarm(0)
    try:
        sender.send(CallOutcome(result, reason, time.monotonic() - start))
    except BrokenPipeError:
        return
