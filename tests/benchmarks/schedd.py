"""Polling a real schedd with 10,000 jobs, beside the old script's query with no projection.

The jobs are held, since one machine cannot run so many, and both sides ask for those. Each has the
attributes of a real running job, which are copied from one.
"""

import json
import re
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from jobtide.condor.bindings import htcondor2
from jobtide.condor.live import LiveSource
from jobtide.job_poller import RUNNING_JOBS, jobs_in
from tests.benchmarks import finish, report
from tests.servers import scratch
from tests.servers.condor import AP1, CondorPool
from tests.support import eventually
from tests.support.ads import settings

JOBS = 10_000
HELD = "JobStatus == 5"


def fill(pool):
    idle = pool.queue(f"ClusterId == {pool.submit(hold='true')}")[0]
    pool.submit()
    (running,) = eventually(lambda: pool.queue("StatsLifetimeStarter > 0"))
    pool.clear()
    gained = {
        f"MY_{name}": json.dumps(value)
        for name, value in running.items()
        if name not in idle and isinstance(value, int | float | str) and "Expr(" not in str(value)
    }
    # In clusters of 100: what a cluster shares is cheaper for the schedd to hold, not to send.
    for _ in range(JOBS // 100):
        pool.submit(hold="true", count=100, **gained)


if __name__ == "__main__":
    with (
        scratch() as folder,
        closing(CondorPool(folder, "SCHEDD_QUERY_WORKERS = 0\nSCHEDD_INTERVAL = 300\n")) as pool,
    ):
        fill(pool)
        pid = re.findall(r"\*\* PID = (\d+)", (folder / "log/SchedLog").read_text())[-1]
        source = LiveSource(settings(pools=[{"collector": pool.address}]))
        location = htcondor2.Collector(pool.address).locate(htcondor2.DaemonType.Schedd, AP1)

        def ours():
            answers = source.ask_schedds(replace(RUNNING_JOBS, constraint=HELD), 0)
            return sum(len(jobs_in(answer, 0, "bench")) for answer in answers)

        def theirs():
            return len(htcondor2.Schedd(location).query(HELD))

        def cost(poll):
            def clocks():
                return time.monotonic(), int(
                    Path(f"/proc/{pid}/schedstat").read_text().split()[0]
                ) / 1e9

            before = clocks()
            assert poll() == JOBS
            return [after - began for after, began in zip(clocks(), before, strict=True)]

        runs = [(*cost(ours), *cost(theirs)) for _ in range(8)]
    our_time, our_load, their_time, their_load = map(min, zip(*runs, strict=True))
    report("a poll, from finding the schedds to the events", our_time, "s")
    report(
        "  its time against the query with no projection", our_time / their_time, "×", at_most=0.33
    )
    report("  the schedd's CPU against it", our_load / their_load, "×", at_most=0.33)
    finish()
