"""Known jobs on real Slurm. The queue grows all the time, so that an old answer is a wrong one."""

import math
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from tests.servers.slurm import USERS, as_user
from tests.support import eventually

MIB_PER_CORE = 100


class Moment(NamedTuple):
    """A change happened at some time while the command that made it ran."""

    earliest: float
    latest: float


NEVER = Moment(math.inf, math.inf)


@dataclass
class Job:
    job_id: str
    # running, idle or held. It never changes.
    state: str
    user: str
    partitions: tuple[str, ...]
    submitted: Moment
    tasks: int = 1
    # A running job has one core on each.
    nodes: tuple[str, ...] = ()
    cancelled: Moment = NEVER

    @property
    def account(self):
        return USERS[self.user]


class Load:
    def __init__(self, cluster):
        self.jobs = []
        # It is held while the controller is away, when a command's outcome would be unknown.
        self.lock = threading.Lock()
        self._cluster = cluster
        self._run("nobody", "main", ("node01", "node02"))
        self._run("daemon", "short", ("node02",))
        array = ("--array=1-1000", "--begin=now+1day")
        self._submit("idle", "nobody", ("main", "short"), *array).tasks = 1000
        self._hold()

    def _submit(self, state, user, partitions, *options):
        options += ("-p", ",".join(partitions), f"--mem={MIB_PER_CORE}", "-o", "/dev/null")
        asked = time.time()
        job_id = self._cluster.submit("exec sleep 86400", *options, user=as_user(user))
        self.jobs.append(Job(job_id, state, user, partitions, Moment(asked, time.time())))
        return self.jobs[-1]

    def _run(self, user, partition, nodes):
        job = self._submit("running", user, (partition,), f"-N{len(nodes)}", "-w", ",".join(nodes))
        eventually(lambda: self._cluster.run("squeue", "-h", "-t", "R", "-j", job.job_id))
        job.nodes, job.submitted = nodes, job.submitted._replace(latest=time.time())

    def _hold(self):
        self._submit("held", "daemon", ("main",), "--hold")

    def _cancel(self, job):
        asked = time.time()
        self._cluster.run("scancel", job.job_id, user=as_user(job.user))
        job.cancelled = Moment(asked, time.time())

    def advance(self):
        """One more job is held. Every third time, the one before it is cancelled."""
        with self.lock:
            self._hold()
            if len(self.jobs) % 3 == 0:
                self._cancel(self.jobs[-2])

    def end_running_jobs(self):
        for job in self.jobs:
            if job.state == "running":
                self._cancel(job)


def queues_between(jobs, first, last):
    """Each list of jobs that the controller can have had at some time between these two."""
    changes = sorted(
        moment for job in jobs for moment in (job.submitted, job.cancelled) if moment != NEVER
    )
    for change, following in zip(changes, [*changes[1:], NEVER], strict=True):
        if change.earliest <= last and following.latest >= first:
            yield [job for job in jobs if job.submitted <= change < job.cancelled]
