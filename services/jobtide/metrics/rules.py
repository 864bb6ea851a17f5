"""The default rules for what a slot and a job mean: their states, names and measurements."""

from collections.abc import Sequence
from typing import NamedTuple

from jobtide.events import Job, Slot
from jobtide.metrics.catalogue.entries import Totals
from jobtide.metrics.catalogue.lookup import add_derived
from jobtide.metrics.group_paths import pool_path
from jobtide.metrics.job_rules import holds_several_slots, is_overuse
from jobtide.metrics.paths import path_part
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.accounts import group_account, queue_account

# Each is empty where there is none. It is a plain tuple because one is made for every slot.
OwnerAndAccount = tuple[str, str]


class SlotStates(NamedTuple):
    """The state in which a slot is counted, and the state in which its CPUs are."""

    slot: str
    cpus: str


class CpuMeasurement(NamedTuple):
    """CPU seconds and the time over which they were counted, both from one witness."""

    cpu_seconds: float
    window_seconds: float
    witness: str = "schedd"


UNKNOWN = SlotStates("Unknown", "Unknown")
_BUSY = SlotStates("Busy", "Busy")
_IDLE = SlotStates("Idle", "Idle")
_RETIRING = SlotStates("Retiring", "Busy")
_NOT_HEALTHY = SlotStates("NotHealthy", "Idle")
_BY_STATE = {
    "Owner": _IDLE,
    "Unclaimed": _IDLE,
    "Matched": _IDLE,
    "Preempting": _RETIRING,
    "Drained": SlotStates("Drained", "Drained"),
    "Backfill": SlotStates("Backfill", "Backfill"),
}
_CLAIMED_BY_ACTIVITY: dict[str | None, SlotStates] = {
    "Busy": _BUSY,
    "Suspended": _BUSY,
    "Retiring": _RETIRING,
    "Idle": _IDLE,
}

# The starter's clock starts a moment before the schedd notes the run's start.
_WINDOW_SLACK_SECONDS = 5
_MEASURING_ATTRIBUTES = frozenset(
    {"RemoteUserCpu", "RemoteSysCpu", "StatsLifetimeStarter", "JobCurrentStartDate", "ServerTime"}
)


def run_start(job: Job) -> int | None:
    """The Unix time at which the job's current run began, if its ad has a usable one."""
    start = job.first_start_epoch if job.run_start_epoch is None else job.run_start_epoch
    return start if start and start > 0 else None


class Rules:
    """The default rules, which docs/metrics.md describes.

    The methods are pure and raise nothing. They are in a class so that LegacyRules can replace
    some. The join calls most of them for each slot or job, and `points` calls the last two for
    each group.
    """

    name = "default"
    # Whether a state without slots, and a count that ends, are written as zero.
    writes_zeros = True
    writes_source_health = True
    # Whether `metrics.max_series` applies.
    limits_series = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def part(self, name: str) -> str:
        """The name as one part of a path."""
        return path_part(name)

    def pool_path(self, scheduler: str, site: str, pool: str) -> str:
        return pool_path(scheduler, self.part(site), self.part(pool))

    def is_counted(self, slot: Slot) -> bool:
        """Whether the slot counts in the slot series."""
        has_no_cpus_left = slot.partitionable and slot.cpus == 0
        return not has_no_cpus_left and self.is_joinable(slot)

    def is_joinable(self, slot: Slot) -> bool:
        """Whether the slot may be joined to the job that it names."""
        return not (slot.superseded and slot.name)

    def is_running(self, job: Job) -> bool:
        """Whether a job that the poller sent takes part in the join."""
        return True

    def states(self, slot: Slot) -> SlotStates:
        if slot.healthy is False:
            return _NOT_HEALTHY
        if slot.state == "Claimed":
            return _CLAIMED_BY_ACTIVITY.get(slot.activity, UNKNOWN)
        if slot.state is None:
            return UNKNOWN if "State" in slot.unreadable else _IDLE
        return _BY_STATE.get(slot.state, UNKNOWN)

    def slot_cores(self, slot: Slot) -> int:
        return 1 if slot.cpus is None or slot.cpus < 0 else slot.cpus

    def held_slots(self, job: Job, candidates: Sequence[Slot]) -> Sequence[Slot]:
        """Of several slots that name the job, those that it holds. Its RemoteHost comes first."""
        ordered = sorted(
            candidates,
            key=lambda slot: (
                slot.name != job.remote_host,
                slot.name or "",
                slot.pool,
                slot.position,
            ),
        )
        return ordered if holds_several_slots(job.universe) else ordered[:1]

    def job_pool(self, slot: Slot, job: Job) -> str:
        """The pool in whose series the job counts."""
        return slot.pool

    def job_cores(self, held: Sequence[Slot], job: Job) -> int:
        return self.slot_cores(held[0]) if len(held) == 1 else sum(map(self.slot_cores, held))

    def names(self, slot: Slot, job: Job | None) -> OwnerAndAccount:
        """The owner and account of a slot, given the job that is joined to it, if any."""
        owner = (slot.remote_owner or "").partition("@")[0]
        if job is None:
            return owner, group_account(slot.accounting_group, owner)
        owner = owner or job.owner or ""
        group = slot.accounting_group or job.accounting_group
        return owner, job.acct_group or group_account(group, owner)

    def job_names(self, slot_names: OwnerAndAccount, job: Job) -> OwnerAndAccount:
        """The owner and account of a job, given those of its slot."""
        owner, account = slot_names
        return owner, account or queue_account(job.queue, self.settings.accounts.queues)

    def measurement(self, job: Job, from_kernel: CpuMeasurement | None) -> CpuMeasurement | None:
        """The job's CPU time, or None if it has no sample that belongs to its current run."""
        if from_kernel:
            return from_kernel
        start = run_start(job)
        user, system = job.user_cpu_seconds, job.system_cpu_seconds
        if start is None or (user is None and system is None):
            return None
        user, system = user or 0, system or 0
        if user < 0 or system < 0:
            return None
        if job.unreadable and not _MEASURING_ATTRIBUTES.isdisjoint(job.unreadable):
            return None
        cpu_seconds = user + system
        age = (job.polled_epoch if job.server_epoch is None else job.server_epoch) - start
        window = job.sampled_age_seconds
        if window is None:
            # Until the first sample comes, a zero only means that nothing is known yet.
            window = age if cpu_seconds > 0 else 0
        # After a restart the ad keeps the previous run's sample for a while.
        is_of_this_run = age > 0 and 0 < window <= age + _WINDOW_SLACK_SECONDS
        return CpuMeasurement(cpu_seconds, window) if is_of_this_run else None

    def is_overuse(self, measured: CpuMeasurement, cores: int) -> bool:
        """Whether the CPU time is more than the cores can have given."""
        return is_overuse(measured.cpu_seconds, cores * measured.window_seconds, self.settings)

    def writes_kind(self, kind: str) -> bool:
        return True

    def finish(self, kind: str, totals: Totals) -> Totals:
        """The series of a group of that kind, from its merged totals. It may change `totals`."""
        add_derived(totals)
        return totals
