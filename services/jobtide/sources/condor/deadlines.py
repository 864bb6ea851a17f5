"""Calls that may hang, each in a process of its own that can be killed.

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
class Outcome(Generic[Result]):
    result: Result | None
    error: str | None
    seconds: float


def prepare(*modules: str) -> None:
    """Import these once, rather than for each call. It has no effect after the first call."""
    _CONTEXT.set_forkserver_preload([*_EVERY_CALL_IMPORTS, *modules])
    # Each call fills fresh memory, which huge pages make cheaper.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


def call_each(
    calls: Iterable[tuple[Key, Callable[[], Result]]], parallel: int, timeout: float, budget: float
) -> Iterator[tuple[Key, Outcome[Result]]]:
    """Each call's outcome as it comes. A call gets `timeout` seconds, and all get `budget`."""
    waiting = deque(calls)
    end = time.monotonic() + budget
    running: dict[Connection, tuple[Key, BaseProcess, float, float]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < parallel:
                key, call = waiting.popleft()
                if (allowed := min(timeout, end - time.monotonic())) <= 0:
                    yield key, Outcome(None, "not asked: the poll ran out of time", 0)
                    continue
                try:
                    receiver, child = _start(call, allowed)
                except (OSError, EOFError) as error:  # out of processes, descriptors or memory
                    yield key, Outcome(None, f"not asked: cannot start a process: {error}", 0)
                    continue
                running[receiver] = key, child, time.monotonic(), allowed
            if running:
                first_end = min(began + allowed for _, _, began, allowed in running.values())
                wait(list(running), max(first_end - time.monotonic(), 0))
            for receiver, (key, process, began, allowed) in list(running.items()):
                seconds = time.monotonic() - began
                # An answer that is there counts, even if we were slow to look.
                if receiver.poll():
                    outcome: Outcome[Result] = _receive(receiver, process, seconds, allowed)
                elif seconds >= allowed:
                    outcome = _timed_out(allowed)
                else:
                    continue
                del running[receiver]
                _end(process, receiver)
                yield key, outcome
    finally:
        for receiver, (_, process, _, _) in running.items():
            _end(process, receiver)


def _start(call: Callable[[], object], allowed: float) -> tuple[Connection, BaseProcess]:
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_run, args=(call, sender, allowed), daemon=True)
    with sender, _LOCK:
        child.start()
    return receiver, child


def _timed_out(allowed: float) -> Outcome[Result]:
    return Outcome(None, f"no answer within {allowed:.3g} s", allowed)


def _receive(
    receiver: Connection, process: BaseProcess, seconds: float, allowed: float
) -> Outcome[Result]:
    try:
        outcome: Outcome[Result] = receiver.recv()
    except (EOFError, OSError):
        with _LOCK:
            process.join()
        if process.exitcode == -signal.SIGALRM:
            return _timed_out(allowed)
        return Outcome(None, f"the query's process died with status {process.exitcode}", seconds)
    return outcome


def _end(process: BaseProcess, receiver: Connection) -> None:
    with _LOCK:
        if process.is_alive():
            process.kill()
        process.join()
        process.close()
    receiver.close()


def _run(call: Callable[[], Result], sender: Connection, allowed: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Should the service be killed, the kernel ends this process all the same.
    signal.alarm(math.ceil(allowed) + 1)
    # A collection would copy every page that this short-lived process shares with its parent.
    gc.disable()
    began = time.monotonic()
    try:
        result, reason = call(), None
    except Exception as error:
        result, reason = None, " ".join(str(error).split()) or repr(error)
    signal.alarm(0)
    try:
        sender.send(Outcome(result, reason, time.monotonic() - began))
    except BrokenPipeError:
        return
