"""The series that only Slurm's controller gives. Those with a twin in HTCondor stand beside it."""

from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import SLURM_ONLY, Series

CPU_STATES = ("Busy", "Idle", "Drained", "Down")
NODE_STATES = (
    *("allocated", "mixed", "idle", "completing", "planned", "reserved", "blocked", "maint"),
    *("reboot", "draining", "drained", "failing", "fail", "down", "inval", "unknown"),
)
# The started jobs that are also counted by themselves.
STARTED_STATES = ("suspended", "completing")

_SHARE_KINDS = (kinds.PRIORITY_ACCOUNT, kinds.PRIORITY_USER)
FROM_CONTROLLER = (
    *(
        Series(
            state,
            (kinds.NODES,),
            "nodes",
            "Nodes by state, as `sinfo` names it",
            details="Any other state counts as `unknown`",
        )
        for state in NODE_STATES
    ),
    *(
        Series(
            state,
            kinds.QUEUES,
            "jobs",
            "Those of the `running` jobs that are in that state",
            schedulers=SLURM_ONLY,
        )
        for state in STARTED_STATES
    ),
    Series(
        "jobs",
        (kinds.QUEUE_REASON,),
        "jobs",
        "Pending jobs, held ones too, by Slurm's reason",
        details="A reason is cut before its details, such as a list of nodes",
    ),
    Series(
        "shares_percent",
        _SHARE_KINDS,
        "percent",
        "100 × `NormShares` of `sshare`",
        schedulers=SLURM_ONLY,
    ),
    Series(
        "usage_percent",
        _SHARE_KINDS,
        "percent",
        "100 × `EffectvUsage` of `sshare`",
        schedulers=SLURM_ONLY,
    ),
    Series(
        "fair_share_percent",
        _SHARE_KINDS,
        "percent",
        "100 × `FairShare` of `sshare`, of which the higher goes first",
        details="Under Fair Tree, the default, only users have it",
        schedulers=SLURM_ONLY,
    ),
    Series(
        "cycle_seconds",
        (kinds.DAEMON_SCHEDULER, kinds.DAEMON_BACKFILL),
        "seconds",
        "How long the last scheduling cycle took",
    ),
    Series("server_threads", (kinds.DAEMON_CONTROLLER,), "threads", "Threads that serve requests"),
    Series("agent_queue", (kinds.DAEMON_CONTROLLER,), "messages", "Messages waiting for nodes"),
    Series(
        "accounting_queue",
        (kinds.DAEMON_CONTROLLER,),
        "messages",
        "Messages waiting for slurmdbd",
    ),
)
