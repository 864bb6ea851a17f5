"""`make bench`. Each module measures one thing, and ends with status 1 if it misses a target."""

import os
import subprocess
import sys
import time
from pathlib import Path

_missed = []


def report(what, value, unit="", at_most=None, at_least=None):
    is_met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    bounds = {"at least": at_least, "at most": at_most}
    target = ", ".join(f"{words} {bound}" for words, bound in bounds.items() if bound is not None)
    verdict = f"({target}) {'ok' if is_met else 'MISSED'}" if target else ""
    print(f"{what:68} {value:10.{3 if value < 1 else 2}f} {unit:4} {verdict}", flush=True)
    _missed.extend([] if is_met else [what])


def finish():
    sys.exit(1 if _missed else 0)


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def status(pid, name):
    """A number from /proc/PID/status; sizes in MB."""
    lines = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    value, *unit = lines[name].split()
    return int(value) * 1024 / 1e6 if unit else int(value)


def cpu_of(pid):
    """CPU seconds of a running process, with the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def measured(*command):
    """CPU seconds and peak MB of a command."""
    # A child's peak starts at its parent's size, so a small process starts it.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"
    )
    result = subprocess.run(
        [sys.executable, "-Sc", script, *map(str, command)], capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    return tuple(map(float, result.stdout.split()))
