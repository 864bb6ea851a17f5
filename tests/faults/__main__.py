"""python -m tests.faults: ends with status 1 if any check finds a problem."""

import argparse
import math
import re
import shutil
import signal
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from random import Random

from tests.faults.plan import kinds, plan
from tests.faults.rig import servers
from tests.faults.run import run

_SHOWN = 15
# With room to spare. Graphite must keep the whole run.
_FAULTS_AN_HOUR = 500


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults")
    parser.add_argument("--faults", type=int, default=100, metavar="N", help="how many [100]")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="of their order [1]")
    parser.add_argument("--brokers", type=int, default=1, choices=(1, 3), help="how many [1]")
    parser.add_argument("--plant", action="store_true", help="plant a fault in a copy of the code")
    parser.add_argument(
        "--only", type=re.compile, default="", metavar="REGEX", help="the kinds that match [all]"
    )
    given = parser.parse_args()
    if given.faults < 1:
        parser.error("--faults must be at least 1")
    if not (names := list(filter(given.only.search, kinds(given.brokers)))):
        parser.error(f"--only matches none of: {', '.join(kinds(given.brokers))}")
    waves = plan(given.faults, Random(given.seed), names)
    folder = Path(tempfile.mkdtemp(prefix="jobtide-faults-"))
    say = partial(print, flush=True)
    say(f"The logs are in {folder}, and stay there if the run fails.")
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda number, frame: stop.set())
    with servers(given.brokers, hours=math.ceil(given.faults / _FAULTS_AN_HOUR)) as started:
        figures, problems, recoveries = run(
            folder, started, waves, given.seed, given.plant, say, stop
        )
    print("  Faults  Own end  Worst s  Kind")
    for kind, found in sorted(recoveries.items()):
        own, worst = sum(each.is_own for each in found), max(each.delay for each in found)
        print(f"{len(found):8} {own:8} {worst:8.1f}  {kind}")
    for name, figure in figures.items():
        print(f"{figure:8,} {name}")
    for check, found in problems.items():
        print(f"{len(found):8,} PROBLEMS of {check}", *found[:_SHOWN], sep="\n    ")
        (folder / f"problems-of-{check}.txt").write_text("\n".join(found))
    if not problems:
        print("No check found a problem.")
        shutil.rmtree(folder)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
