"""Whether the figures in a running job's ad are a sample of its current run, and of how much of it.

The starter samples the job, and the shadow passes the latest sample on to the schedd. A new shadow
sets the CPU time to 0 at once, and leaves the other figures of the old sample where they are.
"""

from typing import NamedTuple

from jobtide.events import Job
from jobtide.metrics.job_rules import Universe, counts_checkpoint_twice, sums_parallel_cpu

# The default of both UPDATE_INTERVAL and STARTER_UPDATE_INTERVAL.
UPDATE_SECONDS = 300
# The starter's clock starts a moment before the schedd notes the run's start.
_WINDOW_SLACK_SECONDS = 5
# The default SHADOW_QUEUE_UPDATE_INTERVAL, and some time for the update to arrive.
_FIRST_UPDATE_SECONDS = 900 + 30
_JUST_TAKEN_SECONDS = 30
# The starter's first sample is taken after 8 s, when few jobs have loaded their data.
_EARLY_SECONDS = 20
# From this many on, one stretch between checkpoints is at most 2 % of the run.
_MANY_CHECKPOINTS = 50
_MEASURING_ATTRIBUTES = frozenset(
    {"RemoteUserCpu", "RemoteSysCpu", "StatsLifetimeStarter", "JobCurrentStartDate", "ServerTime"}
)


class CpuMeasurement(NamedTuple):
    """CPU seconds and the time over which they were counted, both from one witness."""

    cpu_seconds: float
    window_seconds: float
    witness: str = "schedd"


def run_start(job: Job) -> int | None:
    """The Unix time at which the job's current run began, if its ad has a usable one."""
    start = job.first_start_epoch if job.run_start_epoch is None else job.run_start_epoch
    return start if start and start > 0 else None


def schedd_time(job: Job) -> int:
    """The time of the answer, by the clock of the job's dates if the schedd gave it."""
    return job.polled_epoch if job.server_epoch is None else job.server_epoch


def is_restarted(job: Job) -> bool:
    first, current = job.first_start_epoch, job.run_start_epoch
    return first is not None and current is not None and 0 < first < current


def is_early(window_seconds: float | None) -> bool:
    """Whether a sample of this much of a run may be the one from its first seconds."""
    return window_seconds is not None and window_seconds < _EARLY_SECONDS


def schedd_sample(job: Job, slot_count: int) -> CpuMeasurement | None:
    """The CPU time of the job's current run on its `slot_count` joined slots, if its ad has it."""
    window = sampled_seconds(job)
    if window is None or not _is_cpu_time_whole(job, slot_count):
        return None
    return CpuMeasurement((job.user_cpu_seconds or 0) + (job.system_cpu_seconds or 0), window)


def sampled_seconds(job: Job) -> int | None:
    """How much of the current run the ad's figures cover. None if they are no sample of it."""
    start = run_start(job)
    user, system = job.user_cpu_seconds, job.system_cpu_seconds
    if start is None or (user is None and system is None):
        return None
    user, system = user or 0, system or 0
    if user < 0 or system < 0:
        return None
    if job.unreadable and not _MEASURING_ATTRIBUTES.isdisjoint(job.unreadable):
        return None
    age = schedd_time(job) - start
    is_still_starting = job.executing_epoch is not None and job.executing_epoch < start
    if age <= 0 or is_still_starting:
        return None
    window = job.sampled_age_seconds
    if window is None:
        # The starter never dates the samples of these, which can be 20 minutes old.
        is_undated = job.docker is not None or job.universe == Universe.VM
        # Until the first sample comes, a zero only means that nothing is known yet.
        return age if user + system > 0 and not is_undated else None
    if not 0 < window <= age + _WINDOW_SLACK_SECONDS:
        return None
    return None if user + system == 0 and _may_be_left_over(job, start, window) else window


def _may_be_left_over(job: Job, start: int, window: int) -> bool:
    """Whether a window without CPU time may be an earlier shadow's, rather than a sleeping job's.

    It is the present shadow's if no earlier one can have seen a window so long, or once the present
    one is sure to have sent an update.
    """
    executing = job.executing_epoch or start
    shadow_start = job.shadow_start_epoch or start
    if schedd_time(job) - max(executing, shadow_start) >= _FIRST_UPDATE_SECONDS:
        return False
    has_reconnected = shadow_start > executing + _WINDOW_SLACK_SECONDS
    if has_reconnected and window <= shadow_start - executing + _WINDOW_SLACK_SECONDS:
        return True
    if not is_restarted(job):
        return False
    earlier_runs = job.ended_runs_seconds or start - (job.first_start_epoch or 0)
    if window > earlier_runs + _WINDOW_SLACK_SECONDS:
        return False
    # A pool with short intervals shows its update sooner. The count alone is no proof, since
    # without SHADOW_LAZY_QUEUE_UPDATE it arrives before the first sample.
    is_just_taken = schedd_time(job) - executing - window <= _JUST_TAKEN_SECONDS
    fits_earlier_run = window >= earlier_runs - 2 * _WINDOW_SLACK_SECONDS
    return fits_earlier_run or not (job.is_start_counted and is_just_taken)


def _is_cpu_time_whole(job: Job, slot_count: int) -> bool:
    """Whether the ad's CPU time is that of the joined slots, no more and no less."""
    # The first proc of a parallel job has the CPU time of all procs' slots.
    if job.slot_count is not None and job.slot_count != slot_count:
        return False
    if slot_count > 1 and not sums_parallel_cpu(job.condor_version):
        return False
    if job.checkpoint_number is None or not counts_checkpoint_twice(job.condor_version):
        return True
    # The number goes on counting in a new run, while the CPU time starts again.
    return job.checkpoint_number + 1 >= _MANY_CHECKPOINTS and not is_restarted(job)
