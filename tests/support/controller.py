"""A Slurm controller that answers what a test tells it to."""

from jobtide.producers.slurm_poller.poller import SlurmPoller
from jobtide.sources.slurm.interface import Reply
from jobtide.sources.slurm.records import Node, QueuedJob, SchedulerStats, Share
from tests.support.ads import NOW


def pending(number, **values):
    fields = {"raw_id": str(number), "display_id": str(number), "state": "PENDING", "user": "ana"}
    fields |= {"account": "physics", "partition": "batch", "submit_epoch": NOW - 600}
    fields |= {"cpus": 2, "node_count": 1, "reason": "Priority"}
    return QueuedJob(**fields | values)


def running(number, **values):
    fields = {"state": "RUNNING", "reason": None, "start_epoch": NOW - 100, "node_list": "a"}
    return pending(number, **fields | values)


def node(name, state="mixed", cpus=(2, 2, 0), **values):
    allocated, idle, other = cpus
    return Node(
        name=name, state=state, allocated_cpus=allocated, idle_cpus=idle, other_cpus=other, **values
    )


class FakeSlurm:
    """A SlurmSource. `replies` has each call's answer, by the name of its command."""

    def __init__(self, jobs=(), nodes=None):
        share = {"normalized_shares": 0.25, "effective_usage": 0.125, "fair_share": 0.5}
        stats = SchedulerStats(
            last_cycle_seconds=0.5,
            last_backfill_seconds=2.5,
            server_threads=3,
            agent_queue=0,
            accounting_queue=7,
        )
        self.now = NOW
        self.replies = {
            "squeue": Reply(list(jobs)),
            "sinfo": Reply([node("a")] if nodes is None else nodes),
            "sshare": Reply([Share(account="physics", user=u, **share) for u in (None, "ana")]),
            "sdiag": Reply([stats]),
        }

    def jobs(self):
        return self.replies["squeue"]

    def nodes(self):
        return self.replies["sinfo"]

    def shares(self):
        return self.replies["sshare"]

    def scheduler_stats(self):
        return self.replies["sdiag"]

    def poller(self, site="default", cluster="hpc"):
        return SlurmPoller(self, site, cluster, clock=lambda: self.now)
