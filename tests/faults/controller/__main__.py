"""python -m tests.faults.controller: ends with status 1 if any check finds a problem."""

import argparse
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from random import Random

import pytest

from tests.faults.controller.rig import KINDS
from tests.faults.controller.run import run

_SHOWN = 15


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.controller")
    parser.add_argument("--rounds", type=int, default=1, metavar="N", help="of each kind [1]")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="of their order [1]")
    parser.add_argument(
        "--only", type=re.compile, default="", metavar="REGEX", help="the kinds that match [all]"
    )
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (names := list(filter(given.only.search, KINDS)) * given.rounds):
        parser.error(f"--only matches none of: {', '.join(KINDS)}")
    random = Random(given.seed)
    random.shuffle(names)
    folder = Path(tempfile.mkdtemp(prefix="jobtide-faults-"))
    print(f"The logs are in {folder}, and stay there if the run fails.", flush=True)
    try:
        figures, problems = run(folder, names, random, partial(print, flush=True))
    except pytest.skip.Exception as reason:
        return f"It cannot run here: {reason}"
    for name, figure in figures.items():
        print(f"{figure:8,} {name}")
    for check, found in problems.items():
        print(f"{len(found):8,} PROBLEMS of {check}", *found[:_SHOWN], sep="\n    ")
    if not problems:
        print("No check found a problem.")
        shutil.rmtree(folder)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
