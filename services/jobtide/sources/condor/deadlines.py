"""Running calls that may hang, each in a process of its own that can be killed.

HTCondor's bindings hold the GIL and ignore signals while they wait, so threads are no help.
"""

import gc
import math
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Generic, TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")

# Forking the service itself would copy librdkafka's threads' locks, and all of its memory.
_CONTEXT = multiprocessing.get_context("forkserver")
# Starting a process polls all the others, which is not safe while another thread ends one.
_LOCK = threading.Lock()
_EVERY_CALL_IMPORTS = ("__main__", __name__, "pkgutil", "multiprocessing.popen_forkserver")


@dataclass
class CallOutcome(Generic[Result]):
    """A call's result, or the reason why it has none."""

    result: Result | None
    error: str | None
    # Zero for a call that was never started.
    seconds: float


@dataclass(frozen=True, eq=False)
class _RunningCall:
    """A call in progress: its process, and the pipe on which its outcome arrives."""

    process: BaseProcess
    receiver: Connection
    start_monotonic: float
    timeout: float


def preload(*modules: str) -> None:
    """Import these modules once in the fork server. It has no effect once a call has started."""
    _CONTEXT.set_forkserver_preload([*_EVERY_CALL_IMPORTS, *modules])
    # Each call fills fresh memory, which huge pages make cheaper.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


def call_each(
    calls: Iterable[tuple[Key, Callable[[], Result]]], parallel: int, timeout: float, budget: float
) -> Iterator[tuple[Key, CallOutcome[Result]]]:
    """Run the calls, `parallel` at a time, and yield each key and outcome as the call ends.

    One call gets `timeout` seconds, and all of them together get `budget`. A call that raises,
    dies or runs out of time has an outcome with an error. Calls and results must be picklable.
    """
    waiting = deque(calls)
    budget_end = time.monotonic() + budget
    running: dict[_RunningCall, Key] = {}
    try:
        while waiting or running:
            while waiting and len(running) < parallel:
                key, function = waiting.popleft()
                allowed = min(timeout, budget_end - time.monotonic())
                if allowed <= 0:
                    yield key, CallOutcome(None, "not asked: the poll ran out of time", 0)
                    continue
                try:
                    running[_start(function, allowed)] = key
                except (OSError, EOFError) as error:  # out of processes, descriptors or memory
                    yield key, CallOutcome(None, f"not asked: cannot start a process: {error}", 0)
            if running:
                deadline = min(call.start_monotonic + call.timeout for call in running)
                wait([call.receiver for call in running], max(deadline - time.monotonic(), 0))
            for call, key in list(running.items()):
                seconds = time.monotonic() - call.start_monotonic
                # An answer that has arrived counts, even if it is noticed after the deadline.
                if call.receiver.poll():
                    outcome: CallOutcome[Result] = _receive(call, seconds)
                elif seconds >= call.timeout:
                    outcome = _timed_out(call.timeout)
                else:
                    continue
                del running[call]
                _end(call)
                yield key, outcome
    finally:
        for call in running:
            _end(call)


def _start(function: Callable[[], object], timeout: float) -> _RunningCall:
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_run_in_child, args=(function, sender, timeout), daemon=True)
    with sender, _LOCK:
        child.start()
    return _RunningCall(child, receiver, time.monotonic(), timeout)


def _timed_out(timeout: float) -> CallOutcome[Result]:
    return CallOutcome(None, f"no answer within {timeout:.3g} s", timeout)


def _receive(call: _RunningCall, seconds: float) -> CallOutcome[Result]:
    try:
        outcome: CallOutcome[Result] = call.receiver.recv()
    except (EOFError, OSError):
        with _LOCK:
            call.process.join()
        status = call.process.exitcode
        if status == -signal.SIGALRM:
            return _timed_out(call.timeout)
        return CallOutcome(None, f"the query's process died with status {status}", seconds)
    return outcome


def _end(call: _RunningCall) -> None:
    with _LOCK:
        if call.process.is_alive():
            call.process.kill()
        call.process.join()
        call.process.close()
    call.receiver.close()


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
        result, reason = None, " ".join(str(error).split()) or repr(error)
    signal.alarm(0)
    try:
        sender.send(CallOutcome(result, reason, time.monotonic() - start))
    except BrokenPipeError:
        return
