"""python -m tests.truth: ends with status 1 if any check finds a problem."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.servers.condor import CURRENT, STABLE
from tests.support import ROOT
from tests.truth.check import check, loads_table
from tests.truth.recording import Recording
from tests.truth.run import FULL_MINUTES, record

_SUITES = {"current": CURRENT, "stable": STABLE}
# In less, the loads cannot all start, be interrupted and start again.
_LEAST_MINUTES = 6
_SHOWN = 15


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.truth")
    add = parser.add_argument
    add("--minutes", type=int, default=FULL_MINUTES, metavar="N", help="how long loads run [25]")
    add("--suite", choices=_SUITES, default="current", help="HTCondor's release [current]")
    add("--code", type=Path, default=ROOT, metavar="DIR", help="the checkout to run [this one]")
    add("--plant", action="store_true", help="plant faults in every deployment's copy of the code")
    add("--check", type=Path, metavar="DIR", help="check an earlier run's recording again")
    given = parser.parse_args()
    if given.minutes < _LEAST_MINUTES:
        parser.error(f"--minutes must be at least {_LEAST_MINUTES}")
    if not (given.code / "services/jobtide").is_dir():
        parser.error(f"{given.code} is not a checkout of jobtide")
    if given.check and not (given.check / "run.json").is_file():
        parser.error(f"{given.check} does not hold the recording of a finished run")
    return given


def main():
    given = _arguments()
    if not (folder := given.check):
        folder = Path(tempfile.mkdtemp(prefix="jobtide-truth-"))
        print(f"The recording and the services' logs go to {folder}, and stay there.", flush=True)
        # So that the servers are ended too.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            record(folder, given.minutes, _SUITES[given.suite], given.code, given.plant)
        except pytest.skip.Exception as reason:
            sys.exit(f"This machine cannot run it: {reason}")
    recording = Recording(folder)
    figures, problems = check(recording)
    print("HTCondor {version}, {minutes} minutes".format(**recording.facts))
    print(*loads_table(recording), sep="\n")
    for name, figure in figures.items():
        print(f"{figure:8,} {name}")
    for name, found in problems.items():
        print(f"{len(found):8,} PROBLEMS of {name}", *found[:_SHOWN], sep="\n    ")
    lines = (f"{name}: {each}\n" for name, found in problems.items() for each in found)
    (folder / "problems.txt").write_text("".join(lines))
    print(f"All are in {folder / 'problems.txt'}." if problems else "No check found a problem.")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
