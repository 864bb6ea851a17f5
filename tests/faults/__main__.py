"""python -m tests.faults: ends with status 1 if any check finds a problem."""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.faults.rig import servers
from tests.faults.run import run

_SHOWN = 15


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults")
    parser.add_argument("--faults", type=int, default=100, metavar="N", help="how many [100]")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="of their order [1]")
    parser.add_argument("--plant", action="store_true", help="plant a fault in a copy of the code")
    given = parser.parse_args()
    if given.faults < 1:
        parser.error("--faults must be at least 1")
    folder = Path(tempfile.mkdtemp(prefix="jobtide-faults-"))
    print(f"The services' logs are in {folder}, and stay there if the run fails.")
    with servers() as started:
        say = partial(print, flush=True)
        figures, problems = run(folder, started, given.faults, given.seed, given.plant, say)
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
