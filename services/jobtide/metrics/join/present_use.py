"""The cores, memory and GPUs that an HTCondor job uses now, and which figures are believed.

A startd publishes a slot's ad when its activity changes, and then every few minutes. So the ad that
is made as a job starts or resumes stays for long, with placeholders or figures from before.
Times of the node are compared only with each other, since its clock may differ from the schedd's.
"""

from collections.abc import Sequence

from jobtide.events import Job, JobEfficiency, JobUsage, Slot, all_known
from jobtide.metrics.job_rules import holds_several_slots
from jobtide.metrics.schedd_sample import (
    UPDATE_SECONDS,
    is_early,
    is_restarted,
    run_start,
    sampled_seconds,
    schedd_time,
)

# An ad that has missed two updates is of a node that no longer reports.
_MAX_AD_AGE_SECONDS = 2 * UPDATE_SECONDS + 60
# The startd looks every 5 s at a snapshot of the processes, which is taken every 15 s. A new
# process shows in the first snapshot; a resumed one needs two.
_SECONDS_TO_SEE_START = 20
_SECONDS_TO_SEE_CHANGE = 35
# How far two daemons' accounts of when a run began may differ.
_START_SLACK_SECONDS = 30
# The docker client, which is all that the startd sees of a Docker job, uses less than this.
_DOCKER_CLIENT_CORES = 0.1


class _Run:
    """What the schedd knows of a job's current run. All times are seconds from the run's start."""

    __slots__ = ("age", "job", "sampled", "setup")

    def __init__(self, job: Job) -> None:
        start = run_start(job)
        self.job = job
        self.age = None if start is None else schedd_time(job) - start
        self.sampled = sampled_seconds(job)
        # The time that input transfer took.
        self.setup = max((job.executing_epoch or 0) - start, 0) if start else 0

    def ad_age(self, slot: Slot) -> int | None:
        """How long ago the slot's ad was made. It is negative for an ad of an earlier run."""
        if self.age is None or slot.published_epoch is None or slot.job_start_epoch is None:
            return None
        return self.age - (slot.published_epoch - slot.job_start_epoch)

    def is_current(self, slot: Slot) -> bool:
        """Whether the slot's ad is of this run, and recent, as far as can be told."""
        job, age = self.job, self.ad_age(slot) or 0
        if is_restarted(job):
            has_moved = job.remote_host not in (None, slot.name)
            if age < -_START_SLACK_SECONDS or (has_moved and not holds_several_slots(job.universe)):
                return False
        return age <= _MAX_AD_AGE_SECONDS

    def executed_seconds(self, slot: Slot) -> int:
        """For how long the job had executed, at least, when the slot's ad was made."""
        if slot.published_epoch is not None and slot.job_start_epoch is not None:
            return slot.published_epoch - slot.job_start_epoch - self.setup
        return max((self.age or 0) - self.setup - UPDATE_SECONDS, self.sampled or 0)

    def is_settled(self, slot: Slot, figure: float) -> bool:
        """Whether the startd had time to measure the job before it made the ad."""
        is_dated = slot.published_epoch is not None and slot.job_start_epoch is not None
        if figure > 0 and not is_dated:
            return True
        return self.executed_seconds(slot) >= _SECONDS_TO_SEE_START


def covers_run(usage: JobUsage, job: Job, held: Sequence[Slot]) -> bool:
    """Whether the kernel's usage is of the job's current run, and of all of its slots."""
    start = run_start(job) or 0
    starts_on_nodes = [slot.job_start_epoch for slot in held if slot.job_start_epoch]
    if starts_on_nodes:
        # The slot's date is by the cgroup's clock. But a restarted job's slot may still have the
        # ad of the earlier run, so there the schedd's date decides unless the ad is current.
        run = _Run(job)
        if not is_restarted(job) or all(map(run.is_current, held)):
            start = min(starts_on_nodes)
    is_current = usage.start_epoch >= start - _START_SLACK_SECONDS
    return is_current and len(usage.nodes) == len(held) and not usage.silent_nodes


def apply_present_use(
    event: JobEfficiency, held: Sequence[Slot], job: Job, usage: JobUsage | None
) -> None:
    """Put the cores, memory and GPUs in use into the event.

    Each figure is the kernel's if it has one, else the slots', else that of the job's ad.
    """
    run = _Run(job)
    if len(held) == 1:
        slot = held[0]
        event.memory_held_bytes, event.gpus = slot.memory_bytes, slot.gpus
        if run.is_current(slot):
            _apply_slot(event, slot, run)
        # A parallel job's ad has these figures of its first node only.
        if (job.slot_count or 1) == 1:
            _apply_job_ad(event, run)
    else:
        event.memory_held_bytes = all_known([slot.memory_bytes for slot in held])
        event.gpus = all_known([slot.gpus for slot in held])
        if all(map(run.is_current, held)):
            _apply_slots(event, held, run)
    if usage and usage.used_cores is not None:
        event.used_cores, event.used_cores_witness = usage.used_cores, "kernel"
        event.used_cores_age_seconds = None
    if usage and usage.rss_bytes:
        _set_memory(event, usage.rss_bytes, "kernel", None)


def _apply_slot(event: JobEfficiency, slot: Slot, run: _Run) -> None:
    _set_cores(event, _slot_cores(slot, run), run.ad_age(slot))
    window = _memory_window(slot, run)
    _set_memory(event, _slot_memory(slot, run, window), "slot", window)
    event.used_gpus = _slot_gpus(slot, run)


def _apply_slots(event: JobEfficiency, held: Sequence[Slot], run: _Run) -> None:
    """Each figure is the sum over the slots if all have it, and is as old as the oldest."""
    ages = [age for slot in held if (age := run.ad_age(slot)) is not None]
    _set_cores(event, all_known([_slot_cores(slot, run) for slot in held]), max(ages, default=None))
    window = min(_memory_window(slot, run) for slot in held)
    _set_memory(
        event, all_known([_slot_memory(slot, run, window) for slot in held]), "slot", window
    )
    event.used_gpus = all_known([_slot_gpus(slot, run) for slot in held])


def _apply_job_ad(event: JobEfficiency, run: _Run) -> None:
    job, is_first_run = run.job, not is_restarted(run.job)
    # The job's memory is the peak of all its runs, and only grows.
    if is_first_run and job.rss_bytes and job.rss_bytes > 0:
        window = max(run.sampled or 0, event.memory_window_seconds or 0)
        if job.rss_bytes > (event.memory_used_bytes or 0):
            _set_memory(event, job.rss_bytes, "schedd", window)
        else:
            event.memory_window_seconds = window
    if event.used_gpus is None and job.used_gpus is not None and job.used_gpus >= 0:
        is_of_this_run = is_first_run if run.sampled is None else not is_early(run.sampled)
        if is_of_this_run:
            event.used_gpus = job.used_gpus


def _set_cores(event: JobEfficiency, cores: float | None, age: int | None) -> None:
    if cores is not None:
        event.used_cores, event.used_cores_witness = cores, "slot"
        event.used_cores_age_seconds = age and max(age, 0)


def _set_memory(event: JobEfficiency, used: int | None, witness: str, window: int | None) -> None:
    if used is not None:
        event.memory_used_bytes, event.memory_witness = used, witness
        event.memory_window_seconds = window


def _slot_cores(slot: Slot, run: _Run) -> float | None:
    cores, job = slot.used_cores, run.job
    if cores is None or cores < 0 or not run.is_settled(slot, cores):
        return None
    # A Docker container is no descendant of the starter. Only other runtimes date their samples.
    if job.docker == "required":
        return None
    if job.docker and run.sampled is None and cores < _DOCKER_CLIENT_CORES:
        return None
    return None if _is_from_before_change(slot, cores) else cores


def _is_from_before_change(slot: Slot, cores: float) -> bool:
    """Whether the ad was made just as the job was suspended or resumed."""
    changed, start, published = slot.activity_epoch, slot.job_start_epoch, slot.published_epoch
    if changed is None or start is None or published is None:
        return False
    if changed <= start + 1 or published - changed >= _SECONDS_TO_SEE_CHANGE:
        return False
    # A job runs on when its slot begins to retire. With a zero it may have been suspended before.
    return not (slot.activity == "Retiring" and cores > 0)


def _memory_window(slot: Slot, run: _Run) -> int:
    """How much of the run the slot's memory figure covers at least.

    It is the starter's last sample before the ad was made, and the schedd may know of a later one.
    """
    executed = run.executed_seconds(slot)
    window = max(executed - UPDATE_SECONDS, 0)
    if run.sampled is not None and run.sampled <= executed + _SECONDS_TO_SEE_START:
        return max(window, min(run.sampled, executed))
    return window


def _slot_memory(slot: Slot, run: _Run, window: int) -> int | None:
    # HTCondor reports 0 until its first sample, or the peak of the earlier runs if there were any.
    if not slot.rss_bytes or slot.rss_bytes < 0 or (is_restarted(run.job) and is_early(window)):
        return None
    return slot.rss_bytes


def _slot_gpus(slot: Slot, run: _Run) -> float | None:
    # Until the GPU monitor has reported twice, the average is that of the slot's previous job.
    gpus = slot.used_gpus
    return gpus if gpus is not None and gpus >= 0 and run.is_settled(slot, gpus) else None
