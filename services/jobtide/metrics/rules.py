"""What a slot and a job mean: states, names and measurements. `legacy` varies them."""

from collections.abc import Sequence
from typing import NamedTuple

from jobtide.events import Job, Slot
from jobtide.metrics.paths import path_part
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.accounts import group_account, queue_account

SLOT_STATES = ("Busy", "Idle", "Retiring", "NotHealthy", "Drained", "Backfill", "Unknown")
CPU_STATES = ("Busy", "Idle", "Drained", "Backfill", "Unknown")

# The state of the slot, and that of its CPUs.
_BY_STATE = {
    "Owner": ("Idle", "Idle"),
    "Unclaimed": ("Idle", "Idle"),
    "Matched": ("Idle", "Idle"),
    "Preempting": ("Retiring", "Busy"),
    "Drained": ("Drained", "Drained"),
    "Backfill": ("Backfill", "Backfill"),
}
_CLAIMED_BY_ACTIVITY: dict[str | None, tuple[str, str]] = {
    "Busy": ("Busy", "Busy"),
    "Suspended": ("Busy", "Busy"),
    "Retiring": ("Retiring", "Busy"),
    "Idle": ("Idle", "Idle"),
}
UNKNOWN = ("Unknown", "Unknown")

_PARALLEL_UNIVERSE = 11
# The starter's clock starts a moment before the schedd notes the run's start.
_WINDOW_SLACK_SECONDS = 5
_MEASURING = frozenset(
    {"RemoteUserCpu", "RemoteSysCpu", "StatsLifetimeStarter", "JobCurrentStartDate", "ServerTime"}
)


class Usage(NamedTuple):
    """CPU seconds and the time over which they were counted, from one witness."""

    cpu_seconds: float
    window_seconds: float
    witness: str = "schedd"


def run_start(job: Job) -> int | None:
    start = job.first_start_epoch if job.run_start_epoch is None else job.run_start_epoch
    return start if start and start > 0 else None


class Rules:
    """Pure functions, in a class so that the legacy rules can replace some."""

    name = "default"
    # The kinds of group that are written; None for all.
    kinds: frozenset[str] | None = None
    # Whether states without slots and counts that end are written as zero, and sources' health.
    writes_status = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def part(self, name: str) -> str:
        return path_part(name)

    def is_counted(self, slot: Slot) -> bool:
        is_spent = slot.partitionable and slot.cpus == 0
        return not is_spent and self.speaks_for_its_job(slot)

    def speaks_for_its_job(self, slot: Slot) -> bool:
        return not (slot.superseded and slot.name)

    def is_running(self, job: Job) -> bool:
        return True

    def states(self, slot: Slot) -> tuple[str, str]:
        if slot.healthy is False:
            return "NotHealthy", "Idle"
        if slot.state == "Claimed":
            return _CLAIMED_BY_ACTIVITY.get(slot.activity, UNKNOWN)
        if slot.state is None:
            return UNKNOWN if "State" in slot.unreadable else _BY_STATE["Owner"]
        return _BY_STATE.get(slot.state, UNKNOWN)

    def slot_cores(self, slot: Slot) -> int:
        return 1 if slot.cpus is None or slot.cpus < 0 else slot.cpus

    def held_slots(self, job: Job, naming: Sequence[Slot]) -> Sequence[Slot]:
        """Of several slots that name the job, those it holds, its own first."""
        ordered = sorted(
            naming,
            key=lambda slot: (
                slot.name != job.remote_host,
                slot.name or "",
                slot.pool,
                slot.position,
            ),
        )
        return ordered if job.universe == _PARALLEL_UNIVERSE else ordered[:1]

    def job_pool(self, slot: Slot, job: Job) -> str:
        return slot.pool

    def job_cores(self, held: Sequence[Slot], job: Job) -> int:
        return self.slot_cores(held[0]) if len(held) == 1 else sum(map(self.slot_cores, held))

    def names(self, slot: Slot, job: Job | None) -> tuple[str, str]:
        """The owner and account of a slot and of the job joined to it; empty if there is none."""
        owner = (slot.remote_owner or "").partition("@")[0] or (job and job.owner) or ""
        group = slot.accounting_group or (job.accounting_group if job else None)
        return owner, (job and job.acct_group) or group_account(group, owner)

    def job_names(self, slot_names: tuple[str, str], job: Job) -> tuple[str, str]:
        owner, account = slot_names
        return owner, account or queue_account(job.queue, self.settings.accounts.queues)

    def usage(self, job: Job, of_kernel: Usage | None) -> Usage | None:
        """None if the job has no sample that belongs to its current run."""
        if of_kernel:
            return of_kernel
        start = run_start(job)
        user, system = job.user_cpu_seconds, job.system_cpu_seconds
        if start is None or (user is None and system is None):
            return None
        user, system = user or 0, system or 0
        if user < 0 or system < 0 or (job.unreadable and _MEASURING.intersection(job.unreadable)):
            return None
        cpu_seconds = user + system
        age = (job.polled_epoch if job.server_epoch is None else job.server_epoch) - start
        window = job.sampled_age_seconds
        if window is None:
            # Until the first sample comes, a zero only means "not yet".
            window = age if cpu_seconds > 0 else 0
        # After a restart the ad keeps the previous run's sample for a while.
        if age <= 0 or not 0 < window <= age + _WINDOW_SLACK_SECONDS:
            return None
        return Usage(cpu_seconds, window)

    def is_overuse(self, usage: Usage, cores: int) -> bool:
        limit = self.settings.processor.max_efficiency_percent
        return 100 * usage.cpu_seconds > limit * cores * usage.window_seconds

    def finish(self, totals: dict[str, float]) -> dict[str, float]:
        """A group's series from its totals."""
        if totals.get("corewallclocktime"):
            totals["efficiency"] = 100 * totals["cputime"] / totals["corewallclocktime"]
        for state in ("idle", "held") if "running" in totals else ():
            if timed := totals.pop(f"timed_{state}", None):
                totals[f"mean_{state}_seconds"] = totals.pop(f"total_{state}_seconds") / timed
        if "matched" in totals:
            named = totals["matched"] + totals.get("slot_only", 0) + totals["unknown"]
            totals["coverage"] = 100 * totals["matched"] / named if named else 100
        return totals
