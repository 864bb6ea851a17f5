"""The default rules for what a slot and a job mean: their states, names and measurements."""

from collections.abc import Sequence
from typing import NamedTuple

from jobtide.events import Job, Slot
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import GroupKind, Totals
from jobtide.metrics.catalogue.lookup import add_derived
from jobtide.metrics.group_paths import pool_path
from jobtide.metrics.job_rules import holds_several_slots, is_overuse
from jobtide.metrics.paths import path_part
from jobtide.metrics.schedd_sample import CpuMeasurement, schedd_sample
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.accounts import group_account, queue_account

# Each is empty where there is none. It is a plain tuple because one is made for every slot.
OwnerAndAccount = tuple[str, str]


class SlotStates(NamedTuple):
    """The state in which a slot is counted, and the state in which its CPUs are."""

    slot: str
    cpus: str


UNKNOWN = SlotStates("Unknown", "Unknown")
_BUSY = SlotStates("Busy", "Busy")
_IDLE = SlotStates("Idle", "Idle")
_RETIRING = SlotStates("Retiring", "Busy")
_NOT_HEALTHY = SlotStates("NotHealthy", "Idle")
_BACKFILL = SlotStates("Backfill", "Backfill")
_BY_STATE = {
    "Owner": _IDLE,
    "Unclaimed": _IDLE,
    "Matched": _IDLE,
    "Preempting": _RETIRING,
    "Drained": SlotStates("Drained", "Drained"),
    "Backfill": _BACKFILL,
}
_CLAIMED_BY_ACTIVITY: dict[str | None, SlotStates] = {
    "Busy": _BUSY,
    "Suspended": _BUSY,
    "Retiring": _RETIRING,
    "Idle": _IDLE,
}
# In any other state a backfill slot only offers cores that another slot offers too.
_OCCUPIED_STATES = ("Claimed", "Preempting")


def is_primary_capacity(slot: Slot) -> bool:
    """Whether the slot's free CPUs are the machine's own, and not a second offer of them."""
    return not slot.backfill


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
        if slot.backfill and (slot.partitionable or slot.state not in _OCCUPIED_STATES):
            return False
        has_no_cpus_left = slot.partitionable and slot.cpus == 0
        return not has_no_cpus_left and self.is_joinable(slot)

    def is_joinable(self, slot: Slot) -> bool:
        """Whether the slot may be joined to the job that it names."""
        return not (slot.superseded and slot.name)

    def is_running(self, job: Job) -> bool:
        """Whether a job that the poller sent takes part in the join."""
        return True

    def states(self, slot: Slot) -> SlotStates:
        if slot.backfill and slot.state == "Claimed":
            return _BACKFILL
        return self._states_as_advertised(slot)

    def _states_as_advertised(self, slot: Slot) -> SlotStates:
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

    def kinds_that_need_job(self, slot: Slot) -> Sequence[GroupKind]:
        """The kinds in which only the slot's job can tell the group that the slot counts in."""
        owner = (slot.remote_owner or "").partition("@")[0]
        if not owner:
            return kinds.OWNER, kinds.ACCOUNT
        # condor_submit makes GROUP.OWNER of the job's AcctGroup.
        has_plain_group = (slot.accounting_group or "").partition("@")[0].endswith(f".{owner}")
        return () if has_plain_group else (kinds.ACCOUNT,)

    def job_names(self, slot_names: OwnerAndAccount, job: Job) -> OwnerAndAccount:
        """The owner and account of a job, given those of its slot."""
        owner, account = slot_names
        return owner, account or queue_account(job.queue, self.settings.accounts.queues)

    def measurement(
        self, job: Job, slot_count: int, from_kernel: CpuMeasurement | None
    ) -> CpuMeasurement | None:
        """The job's CPU time on its joined slots, or None if its current run has no sample."""
        return from_kernel or schedd_sample(job, slot_count)

    def is_overuse(self, measured: CpuMeasurement, cores: int) -> bool:
        """Whether the CPU time is more than the cores can have given."""
        return is_overuse(measured.cpu_seconds, cores * measured.window_seconds, self.settings)

    def writes_kind(self, kind: str) -> bool:
        return True

    def finish(self, kind: str, totals: Totals) -> Totals:
        """The series of a group of that kind, from its merged totals. It may change `totals`."""
        add_derived(totals)
        return totals
