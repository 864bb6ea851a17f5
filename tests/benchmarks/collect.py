"""`collect` on files of 100,000 slots, beside the old script's runner that LEGACY names."""

import json
import os
import sys
from contextlib import closing

from tests.benchmarks import finish, measured, report
from tests.benchmarks.load import write_pool
from tests.servers import scratch
from tests.servers.condor import CondorPool
from tests.support import JOBTIDE, eventually
from tests.support.ads import NOW


def real_ads():
    with scratch() as folder, closing(CondorPool(folder)) as pool:
        pool.submit()
        (job,) = eventually(lambda: pool.queue("StatsLifetimeStarter > 0"))
        (slot,) = json.loads(pool.run("condor_status", "-json", "-constraint", "DynamicSlot"))
    of_its_job = ("GlobalJobId", "RemoteOwner", "DynamicSlot")
    return {"slots": {k: v for k, v in slot.items() if k not in of_its_job}, "jobs": job}


def compare(what, others, repeats):
    with scratch() as folder:
        flags = [*write_pool(folder, 100_000, others), "--now", NOW]
        commands = ([JOBTIDE, "collect"], [sys.executable, os.environ["LEGACY"]])
        runs = [[measured(*command, *flags) for command in commands] for _ in range(repeats)]
    (ours, our_memory), (theirs, their_memory) = map(min, zip(*runs, strict=True))
    report(f"{what}: CPU", ours, "s")
    report("  peak memory", our_memory, "MB")
    report("  speed against the old script", theirs / ours, "×", at_least=2)
    report("  memory against it", our_memory / their_memory, "×", at_most=0.5)


if __name__ == "__main__":
    if not os.environ.get("LEGACY"):
        sys.exit("set LEGACY to the program that runs the old script on files")
    compare("only the attributes that are used", None, repeats=4)
    compare("whole ads, as condor_status and condor_q write them", real_ads(), repeats=2)
    finish()
