"""The series that come from the join: those of slots, and of running jobs."""

from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import (
    HTCONDOR_ONLY,
    Aggregation,
    ClosingZero,
    Merge,
    Percent,
    Series,
)

SLOT_STATES = ("Busy", "Idle", "Retiring", "NotHealthy", "Drained", "Backfill", "Unknown")
CPU_STATES = ("Busy", "Idle", "Drained", "Backfill", "Unknown")

SLOTS = (
    *(
        Series(state, (kinds.SLOTS,), "slots", "Slots by state", in_legacy=True)
        for state in SLOT_STATES
    ),
    *(
        Series(state, (kinds.CPUS,), "cores", "The slots' CPUs by state", in_legacy=True)
        for state in CPU_STATES
    ),
    Series(
        "Running",
        (kinds.OWNER, kinds.ACCOUNT),
        "slots",
        "Slots that have that owner or account",
        schedulers=HTCONDOR_ONLY,
        closing_zero=ClosingZero.NEEDS_SLOTS,
        in_legacy=True,
        prometheus="slots",
    ),
    Series(
        "Cores",
        (kinds.OWNER, kinds.ACCOUNT),
        "cores",
        "CPUs of the slots that have that owner or account",
        schedulers=HTCONDOR_ONLY,
        closing_zero=ClosingZero.NEEDS_SLOTS,
        ranks_groups=True,
        in_legacy=True,
        # In Prometheus, `Cores` would be too easy to mistake for `cores`.
        prometheus="slot_cpus",
    ),
)

_JOB_KINDS = (kinds.POOL, kinds.OWNER, kinds.ACCOUNT, kinds.HOST, kinds.SCHEDD)
JOBS = (
    Series(
        "cores",
        _JOB_KINDS,
        "cores",
        "Cores of all the joined jobs",
        closing_zero=ClosingZero.NEEDS_JOBS,
        ranks_groups=True,
        in_legacy=True,
    ),
    Series(
        "measuredcores",
        _JOB_KINDS,
        "cores",
        "Cores of the measured jobs",
        closing_zero=ClosingZero.NEEDS_JOBS,
    ),
    Series(
        "cputime",
        _JOB_KINDS,
        "seconds",
        "CPU time of the measured jobs",
        merge=Merge.SUM_OF_THOUSANDTHS,
        in_legacy=True,
    ),
    Series(
        "wallclocktime",
        _JOB_KINDS,
        "seconds",
        "The sum of the windows over which the jobs were measured",
        merge=Merge.SUM_OF_THOUSANDTHS,
        in_legacy=True,
    ),
    Series(
        "corewallclocktime",
        _JOB_KINDS,
        "core-seconds",
        "The sum of cores × window over the measured jobs",
        merge=Merge.SUM_OF_THOUSANDTHS,
        in_legacy=True,
    ),
    Series(
        "efficiency",
        _JOB_KINDS,
        "percent",
        "100 × `cputime` / `corewallclocktime`",
        derivation=Percent("cputime", ("corewallclocktime",)),
        in_legacy=True,
    ),
)

# While this is above zero, the poll of the pool's jobs is not complete.
UNKNOWN_JOBS = Series(
    "unknown",
    (kinds.JOIN,),
    "jobs",
    "Jobs that a slot names and whose schedd did not answer, or Slurm jobs with a silent node",
    details="A schedd that is not in any polled collector counts as not answering",
    aggregation=Aggregation.MAX,
)
JOIN = (
    Series(
        "matched",
        (kinds.JOIN,),
        "jobs",
        "The joined jobs",
        details="In HTCondor a slot names them, and their schedd lists them "
        "with JobStatus 2, 6 or 7",
    ),
    Series(
        "slot_only",
        (kinds.JOIN,),
        "jobs",
        "Jobs that a slot names, though their schedd answered without them",
        details="A few are normal: the collector lags",
        schedulers=HTCONDOR_ONLY,
    ),
    Series(
        "job_only",
        (kinds.JOIN,),
        "jobs",
        "Jobs that a schedd lists as running and no slot names",
        details="Jobs that flocked to a pool you do not poll are among them. Scheduler, local and "
        "grid universe jobs are not counted",
        schedulers=HTCONDOR_ONLY,
    ),
    UNKNOWN_JOBS,
    Series(
        "overuse",
        (kinds.JOIN,),
        "jobs",
        "Jobs that claim more CPU time than their cores can give",
        aggregation=Aggregation.MAX,
    ),
    Series(
        "coverage",
        (kinds.JOIN,),
        "percent",
        "The share of `matched` in `matched`, `slot_only` and `unknown` together",
        details="In HTCondor these are the jobs that slots name. It is 100 when there are none",
        derivation=Percent("matched", ("matched", "slot_only", "unknown"), of_nothing=100),
        aggregation=Aggregation.MIN,
    ),
)

_NOW_KINDS = (kinds.NOW_POOL, kinds.NOW_OWNER, kinds.NOW_ACCOUNT)
NOW = (
    Series(
        "cores_used",
        _NOW_KINDS,
        "cores",
        "Cores in use now",
        details="Measured between the kernel's last two samples, else by the slot's `CPUsUsage`, "
        "which can be 5 minutes old",
        merge=Merge.SUM_OF_THOUSANDTHS,
    ),
    Series(
        "cores_held",
        _NOW_KINDS,
        "cores",
        "Cores of the jobs that count in `cores_used`",
        ranks_groups=True,
    ),
    Series(
        "memory_used_bytes",
        _NOW_KINDS,
        "bytes",
        "Memory in use",
        details="The kernel's resident memory without page cache, else HTCondor's peak "
        "`ResidentSetSize` once it covers more than the run's first seconds",
    ),
    Series(
        "memory_held_bytes",
        _NOW_KINDS,
        "bytes",
        "Memory held by the jobs that count in `memory_used_bytes`",
        details="The slot's `Memory`, or Slurm's limit",
    ),
    Series(
        "gpus_held",
        _NOW_KINDS,
        "GPUs",
        "GPUs that jobs hold",
        details="The slots' `GPUs`, or those in a Slurm job's environment",
        closing_zero=ClosingZero.NEEDS_JOBS,
    ),
    Series(
        "gpus_used",
        _NOW_KINDS,
        "GPUs",
        "GPUs in use, on average over each job's run",
        details="From `GPUsAverageUsage`",
        schedulers=HTCONDOR_ONLY,
        merge=Merge.SUM_OF_THOUSANDTHS,
    ),
    Series(
        "gpus_measured",
        _NOW_KINDS,
        "GPUs",
        "GPUs of the jobs that count in `gpus_used`",
        schedulers=HTCONDOR_ONLY,
    ),
)
