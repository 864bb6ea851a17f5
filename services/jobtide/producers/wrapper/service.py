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
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, NoReturn

from jobtide.producers.wrapper.outcome import CommandOutcome
from jobtide.runtime.escapes import escaped
from jobtide.runtime.variables import COUNTS_VARIABLE

# How long the reporting process may live after the command has ended.
_REPORT_GRACE_SECONDS = 2
# The exit statuses that shells use.
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126
# The `si_code` of a signal from the kernel, which is how a terminal's signals arrive.
_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1
_STOP_SIGNALS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class ReportingOptions(NamedTuple):
    """Where the wrapper reports to, and what it says about the job."""

    # A file to append JSON lines to, in place of Kafka.
    events_file: str | None
    # The flags that set settings.
    flags: Mapping[str, str | None]
    # Values for the fields of JobDescription.
    description: Mapping[str, str | None]
    verbose: bool


class _ReportingProcess(NamedTuple):
    """The wrapper's handles on its reporting process."""

    pid: int
    # The write end of the pipe that carries the outcome.
    outcome_fd: int
    # The read end of a pipe that closes when the process exits.
    exit_fd: int


def wrap(command: Sequence[str], options: ReportingOptions) -> NoReturn:
    """Run the command, and exit as it did: with its exit code, or by its signal."""
    environment = _original_environment()
    owns_counts_file = not environment.get(COUNTS_VARIABLE.encode())
    if owns_counts_file:
        path = f"{os.environ.get('TMPDIR') or '/tmp'}/jobtide-counts-{os.urandom(8).hex()}"
        os.environ[COUNTS_VARIABLE] = path
        environment[COUNTS_VARIABLE.encode()] = os.fsencode(path)
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    original_sigchld = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    start_epoch, start_monotonic, wrapper_pid = time.time(), time.monotonic(), os.getpid()
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGCHLD, original_sigchld)
        _exec_command(command, environment, original_mask, wrapper_pid)
    wrapper_kib = _resident_kib()
    reporter = None
    with contextlib.suppress(OSError):
        _release_stdin_and_stdout()
        reporter = _start_reporter(options, start_epoch)
    wait_status, usage = _wait_and_forward_signals(child)
    # A forked child's peak starts at its parent's size, so only a larger one is the command's.
    is_peak_known = usage.ru_maxrss > wrapper_kib + 1024
    outcome = CommandOutcome(
        status=os.waitstatus_to_exitcode(wait_status),
        wall_seconds=time.monotonic() - start_monotonic,
        user_cpu_seconds=usage.ru_utime,
        system_cpu_seconds=usage.ru_stime,
        peak_memory_bytes=usage.ru_maxrss << 10 if is_peak_known else None,
    )
    if reporter:
        with contextlib.suppress(OSError):
            _finish_reporter(reporter, outcome)
    if owns_counts_file:
        with contextlib.suppress(OSError):
            os.unlink(os.environ[COUNTS_VARIABLE])
    _exit_like_command(outcome.status)


def _original_environment() -> dict[bytes, bytes]:
    """The environment that the wrapper was started with. Python adds LC_CTYPE to `os.environ`."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def _resident_kib() -> int:
    """The wrapper's resident size. Its `ru_maxrss` includes the size of whatever started it."""
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[1]) * resource.getpagesize() >> 10
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _exec_command(
    command: Sequence[str], environment: dict[bytes, bytes], mask: Iterable[int], wrapper_pid: int
) -> NoReturn:
    """Replace the forked child with the command, with the signal state that the wrapper got."""
    status = _NOT_EXECUTABLE
    try:
        # SIGKILL cannot be forwarded, so ask the kernel to pass it on.
        with contextlib.suppress(AttributeError, OSError):
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != wrapper_pid:
            os._exit(status)
        # Python ignores these two itself, and handles SIGINT unless it was already ignored.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            os.execvpe(command[0], list(command), environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A script with no #! line: shells run those themselves.
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError | ValueError):
            status = _NOT_FOUND
        reason = getattr(error, "strerror", None) or "not found"
        os.write(2, os.fsencode(f"jobtide: {command[0]}: {reason}\n"))
    finally:
        os._exit(status)


def _release_stdin_and_stdout() -> None:
    """Close the wrapper's copies, so that a pipe ends as soon as the command closes it."""
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):
        os.dup2(null, stream)


def _start_reporter(options: ReportingOptions, start_epoch: float) -> _ReportingProcess:
    outcome_read, outcome_write = os.pipe()
    exit_read, exit_write = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(outcome_write)
            _run_reporter(options, start_epoch, outcome_read)
        finally:
            os._exit(0)
    os.close(outcome_read)
    os.close(exit_write)
    return _ReportingProcess(pid, outcome_write, exit_read)


def _run_reporter(options: ReportingOptions, start_epoch: float, outcome_fd: int) -> None:
    """The body of the reporting process. Nothing that goes wrong here reaches the job."""

    def wait_for_outcome() -> CommandOutcome | None:
        message = os.read(outcome_fd, 4096)
        # If the wrapper was killed, nothing else would end this process.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.alarm(_REPORT_GRACE_SECONDS + 1)
        return CommandOutcome(*json.loads(message)) if message else None

    if not options.verbose:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        from jobtide.producers.wrapper.reporting import report_command

        report_command(
            start_epoch, wait_for_outcome, options.events_file, options.flags, options.description
        )
    except Exception as error:
        print(escaped(f"jobtide: not reported: {error}"), file=sys.stderr, flush=True)


def _finish_reporter(reporter: _ReportingProcess, outcome: CommandOutcome) -> None:
    """Hand over the outcome, and kill the reporting process unless it exits in time."""
    os.write(reporter.outcome_fd, json.dumps(outcome).encode())
    exit_poll = select.poll()
    exit_poll.register(reporter.exit_fd)
    if exit_poll.poll(1000 * _REPORT_GRACE_SECONDS):
        os.waitpid(reporter.pid, 0)
    else:
        os.kill(reporter.pid, signal.SIGKILL)


def _wait_and_forward_signals(child: int) -> tuple[int, resource.struct_rusage]:
    """Pass signals on to the command until it ends. Returns its wait status and its usage."""
    while True:
        received = signal.sigwaitinfo(signal.valid_signals())
        if received.si_signo == signal.SIGCHLD:
            ended, status, usage = os.wait4(child, os.WNOHANG)
            if ended:
                return status, usage
            continue
        is_from_terminal = received.si_code == _SI_KERNEL
        # A terminal signals the command too, and the command must not get its own signals back.
        if not is_from_terminal and received.si_pid != child:
            with contextlib.suppress(OSError):
                os.kill(child, received.si_signo)
        if is_from_terminal and received.si_signo in _STOP_SIGNALS:
            os.kill(os.getpid(), signal.SIGSTOP)


def _exit_like_command(status: int) -> NoReturn:
    if status < 0:
        # A core dump of the wrapper would overwrite the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)
