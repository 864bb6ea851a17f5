"""Run a job's command and report on it, without ever harming it.

The command starts first. Reporting happens in a process of its own, which can hang or crash and
is killed shortly after the command ends. Only that process imports anything large.
"""

import contextlib
import ctypes
import errno
import json
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from jobtide.runtime.variables import COUNTS_VARIABLE

# Takes the Unix time of the start, and a function that waits for the outcome.
Report = Callable[[float, Callable[[], dict[str, Any] | None]], None]

_LAST_WORDS_SECONDS = 2
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126
_SENT_BY_TERMINAL = 0x80
_PR_SET_PDEATHSIG = 1
_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


def wrap(command: Sequence[str], report: Report) -> NoReturn:
    environment = _original_environment()
    is_our_file = not environment.get(COUNTS_VARIABLE.encode())
    if is_our_file:
        path = f"{os.environ.get('TMPDIR') or '/tmp'}/jobtide-counts-{os.urandom(8).hex()}"
        os.environ[COUNTS_VARIABLE] = path
        environment[COUNTS_VARIABLE.encode()] = os.fsencode(path)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    began, clock, parent = time.time(), time.monotonic(), os.getpid()
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGCHLD, on_child)
        _become(command, environment, mask, parent)
    own_peak = _resident_kib()
    reporter = None
    with contextlib.suppress(OSError):
        _let_go_of_streams()
        reporter = _start_reporter(report, began)
    status, usage = _wait_and_forward_signals(child)
    outcome = {
        "status": os.waitstatus_to_exitcode(status),
        "wall_seconds": time.monotonic() - clock,
        "user_cpu_seconds": usage.ru_utime,
        "system_cpu_seconds": usage.ru_stime,
        # A forked child's peak starts at its parent's size.
        "peak_memory_bytes": usage.ru_maxrss << 10 if usage.ru_maxrss > own_peak + 1024 else None,
    }
    with contextlib.suppress(OSError):
        if reporter:
            _finish_reporter(*reporter, outcome)
    with contextlib.suppress(OSError):
        if is_our_file:
            os.unlink(os.environ[COUNTS_VARIABLE])
    _end_as(os.waitstatus_to_exitcode(status))


def _original_environment() -> dict[bytes, bytes]:
    """Python adds LC_CTYPE to its own."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def _resident_kib() -> int:
    """Not our ru_maxrss, which still has the size of whatever started us."""
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[1]) * resource.getpagesize() >> 10
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _become(
    command: Sequence[str], environment: dict[bytes, bytes], mask: set[Any], parent: int
) -> NoReturn:
    status = _NOT_EXECUTABLE
    try:
        # SIGKILL cannot be forwarded, so ask the kernel to pass it on.
        with contextlib.suppress(AttributeError, OSError):
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(status)
        # Python ignores the first two, and handles the third unless it came ignored.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            os.execvpe(command[0], list(command), environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A script with no #! line: shells run those themselves.
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)
    except (OSError, ValueError) as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError | ValueError) else status
        reason = getattr(error, "strerror", None) or "not found"
        os.write(2, os.fsencode(f"jobtide: {command[0]}: {reason}\n"))
    finally:
        os._exit(status)


def _let_go_of_streams() -> None:
    """So that a pipe ends when the command closes it, as it would without us."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):
        os.dup2(nothing, stream)


def _start_reporter(report: Report, began: float) -> tuple[int, int, int]:
    """Its process id, the pipe for the outcome, and one that closes when it ends."""
    (outcome_in, outcome_out), (alive_in, alive_out) = os.pipe(), os.pipe()
    if (reporter := os.fork()) == 0:
        try:
            os.close(outcome_out)

            def outcome() -> dict[str, Any] | None:
                message = os.read(outcome_in, 4096)
                # Should the wrapper have been killed, nobody else would end us.
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
                signal.alarm(_LAST_WORDS_SECONDS + 1)
                return json.loads(message) if message else None

            report(began, outcome)
        finally:
            os._exit(0)
    os.close(outcome_in)
    os.close(alive_out)
    return reporter, outcome_out, alive_in


def _finish_reporter(reporter: int, pipe: int, alive: int, outcome: dict[str, Any]) -> None:
    os.write(pipe, json.dumps(outcome).encode())
    waiting = select.poll()
    waiting.register(alive)
    if waiting.poll(1000 * _LAST_WORDS_SECONDS):
        os.waitpid(reporter, 0)
    else:
        os.kill(reporter, signal.SIGKILL)


def _wait_and_forward_signals(child: int) -> tuple[int, resource.struct_rusage]:
    while True:
        received = signal.sigwaitinfo(signal.valid_signals())
        if received.si_signo == signal.SIGCHLD:
            ended, status, usage = os.wait4(child, os.WNOHANG)
            if ended:
                return status, usage
            continue
        # A terminal signals the command itself, and what the command sends is meant for us.
        if received.si_code != _SENT_BY_TERMINAL and received.si_pid != child:
            with contextlib.suppress(OSError):
                os.kill(child, received.si_signo)
        if received.si_signo in _STOPS and received.si_code == _SENT_BY_TERMINAL:
            os.kill(os.getpid(), signal.SIGSTOP)


def _end_as(status: int) -> NoReturn:
    if status < 0:
        # A core of ours would overwrite the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)
