"""Where the old cron script's rules differ. docs/metrics.md says why each was changed."""

import re
from collections.abc import Sequence

from jobtide.events import Job, Slot
from jobtide.metrics.rules import UNKNOWN, Rules, Usage
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.accounts import queue_account

_RUNNING = 2
# The script replaces only dots. A line break would let a user write any line to carbon.
_REPLACED = re.compile(r"[.\r\n]")


def rules_for(settings: Settings) -> Rules:
    return LegacyRules(settings) if settings.legacy else Rules(settings)


def _group(accounting_group: str | None) -> str:
    with_user = (accounting_group or "").partition("@")[0]
    return with_user.rsplit(".", 1)[0].rsplit(".ruc", 1)[0]


class LegacyRules(Rules):
    name = "legacy"
    kinds = frozenset({"slots", "cpus", "metrics", "owner", "account", "host"})
    writes_status = False

    def part(self, name: str) -> str:
        return _REPLACED.sub("_", name)

    def is_counted(self, slot: Slot) -> bool:
        return not slot.superseded

    def speaks_for_its_job(self, slot: Slot) -> bool:
        return True

    def is_running(self, job: Job) -> bool:
        return job.status == _RUNNING

    def states(self, slot: Slot) -> tuple[str, str]:
        states = super().states(slot)
        return UNKNOWN if states[0] in ("Drained", "Backfill") else states

    def slot_cores(self, slot: Slot) -> int:
        return 1 if slot.cpus is None else slot.cpus

    def held_slots(self, job: Job, naming: Sequence[Slot]) -> Sequence[Slot]:
        return [max(naming, key=lambda slot: (slot.position, slot.pool))]

    def job_pool(self, slot: Slot, job: Job) -> str:
        return slot.collector_host or job.remote_pool or ""

    def job_cores(self, held: Sequence[Slot], job: Job) -> int:
        return 1 if job.matched_cpus is None else job.matched_cpus

    def names(self, slot: Slot, job: Job | None) -> tuple[str, str]:
        return (slot.remote_owner or "").partition("@")[0], _group(slot.accounting_group)

    def job_names(self, slot_names: tuple[str, str], job: Job) -> tuple[str, str]:
        owner, account = slot_names
        account = account or _group(job.accounting_group)
        account = account or queue_account(job.queue, self.settings.accounts.queues)
        return owner or job.owner or "", account

    def usage(self, job: Job, of_kernel: Usage | None) -> Usage:
        user, system, start = job.user_cpu_seconds, job.system_cpu_seconds, job.first_start_epoch
        cpu_seconds = 0 if user is None or system is None else int(user) + int(system)
        return Usage(cpu_seconds, 0 if start is None else job.polled_epoch - start)

    def is_overuse(self, usage: Usage, cores: int) -> bool:
        return False

    def finish(self, totals: dict[str, float]) -> dict[str, float]:
        if totals.pop("measuredcores", None) is None:
            return totals
        core_seconds = totals["corewallclocktime"]
        totals["efficiency"] = int(totals["cputime"] / core_seconds * 100) if core_seconds else 0
        if totals["efficiency"] > 100:
            times = ("cputime", "wallclocktime", "corewallclocktime", "efficiency")
            totals |= dict.fromkeys(times, 0)
        return totals
