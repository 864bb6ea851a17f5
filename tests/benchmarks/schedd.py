"""Polling a real schedd with 10,000 jobs, beside the old script's query with no projection.

One machine cannot run so many. Each gets the attributes of a real running job, and is then marked
as running, the way a job router marks the jobs that it manages.
"""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager

from jobtide.producers.job_poller.poller import JobPoller
from jobtide.sources.condor.bindings import htcondor2
from jobtide.sources.condor.live import LiveSource
from tests.benchmarks import finish, report
from tests.servers import scratch
from tests.servers.cgroups import OwnCgroups
from tests.servers.condor import AP1, CondorPool
from tests.support import eventually
from tests.support.ads import settings

JOBS = 10_000
ROUNDS = 30
A_THIRD = 0.333
CONFIG = "SCHEDD_INTERVAL = 300\nQUEUE_ALL_USERS_TRUSTED = true\n"
# About the barest job there is: the fewer attributes, the less a projection saves.
JOB = {"accounting_group": "group_atlas.prod", "accounting_group_user": "alice"}


def fill(pool):
    """Returns how many attributes each job has."""

    def ad(constraint):
        lines = pool.run("condor_q", "-name", AP1, "-all", "-long", "-constraint", constraint)
        return dict(line.split(" = ", 1) for line in lines.splitlines() if line)

    waiting = ad(f"ClusterId == {pool.submit(hold='true', **JOB)}")
    pool.submit("1", **JOB)
    running = eventually(lambda: ad("StatsLifetimeStarter > 10"))
    pool.clear()
    gained = {f"MY_{name}": value for name, value in running.items() if name not in waiting}
    gained |= {
        "MY_RemoteHost": '"slot1_$(Process)@node$(Cluster).example.org"',
        "MY_RemoteUserCpu": "1$(Cluster)$(Process).0",
        "MY_RemoteSysCpu": "1$(Process).0",
        "MY_Managed": '"External"',
    }
    clusters = [pool.submit(count=100, **JOB, **gained) for _ in range(JOBS // 100)]
    pool.run("condor_qedit", "-name", AP1, "-constraint", "true", "JobStatus", "2")
    return len(ad(f"ClusterId == {clusters[0]} && ProcId == 0"))


@contextmanager
def cpu_clock(cgroup, pid):
    """Of the process and all that it starts from now on. /proc counts too coarsely."""
    cgroup.mkdir()
    (cgroup / "cgroup.procs").write_text(str(pid))
    try:
        yield lambda: int((cgroup / "cpuacct.usage").read_text()) / 1e9
    finally:
        for each in (cgroup / "cgroup.procs").read_text().split():
            (cgroup.parent.parent / "cgroup.procs").write_text(each)


def compare(pool, our_cpu, schedd_cpu):
    """Our best time for a poll, and each of our best costs over the query's."""
    polling = settings(pools=[{"collector": pool.address}])
    poller = JobPoller(LiveSource(polling), polling.queue.every_cycles)

    def ours():
        polled = poller.poll(0, "bench")
        return sum(hasattr(event, "job_id") for _, events in polled for event in events)

    def theirs():
        location = htcondor2.Collector(pool.address).locate(htcondor2.DaemonType.Schedd, AP1)
        return len(htcondor2.Schedd(location).query("JobStatus == 2"))

    def costs(poll):
        before = time.monotonic(), our_cpu(), schedd_cpu()
        assert poll() == JOBS
        ended = time.monotonic()
        time.sleep(0.05)  # for the schedd's worker to end
        after = ended, our_cpu(), schedd_cpu()
        return [end - start for start, end in zip(before, after, strict=True)]

    rounds = [(*costs(ours), *costs(theirs)) for _ in range(ROUNDS)]
    best = [min(each) for each in zip(*rounds, strict=True)]
    return best[0], *(our / their for our, their in zip(best[:3], best[3:], strict=True))


def measure(name, config, schedd_at_most):
    with (
        closing(OwnCgroups()) as cgroups,
        scratch() as folder,
        closing(CondorPool(folder, CONFIG + config)) as pool,
    ):
        attributes = fill(pool)
        # Like two hosts, they do not share a core.
        first, *_, last = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(pool.pid("SchedLog"), {first})
        os.sched_setaffinity(0, {last})
        top = cgroups.folders["cpuacct"]
        with (
            cpu_clock(top / "poller", os.getpid()) as our_cpu,
            cpu_clock(top / "schedd", pool.pid("SchedLog")) as schedd_cpu,
        ):
            seconds, waited, used, caused = compare(pool, our_cpu, schedd_cpu)
    report(f"{name}: a poll of jobs with {attributes} attributes, up to its events", seconds, "s")
    report("  its time against the query with no projection", waited, "×", at_most=A_THIRD)
    report("  its CPU", used, "×", at_most=A_THIRD)
    report("  the schedd's CPU", caused, "×", at_most=schedd_at_most)
    finish()


if __name__ == "__main__":
    cases = ("default", "", A_THIRD), ("no workers", "SCHEDD_QUERY_WORKERS = 0\n", None)
    # Run as the main module, this one would be run again by each query's process.
    scripts = (f"from {__spec__.name} import measure; measure{case!r}" for case in cases)
    sys.exit(max(subprocess.call([sys.executable, "-c", script]) for script in scripts))
