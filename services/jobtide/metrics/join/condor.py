"""The join of slots and jobs by GlobalJobId, for one cycle of one partition or of all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from jobtide.events import (
    Figures,
    Finding,
    FindingKind,
    Job,
    JobEfficiency,
    JobUsage,
    Slot,
    Source,
    schedd_of,
)
from jobtide.metrics.join.slurm import (
    add_present_use,
    covers,
    kernel_usage,
    measure,
    slurm_efficiency,
)
from jobtide.metrics.pool_status import add_figures, add_stranded
from jobtide.metrics.rules import CPU_STATES, SLOT_STATES, Rules, run_start
from jobtide.metrics.sums import Group, Sums, add_hosts, add_jobs, base_path

JOIN_COUNTS = ("matched", "slot_only", "job_only", "unknown", "overuse")
# Scheduler, grid and local: these run without a slot.
_SLOTLESS_UNIVERSES = (7, 9, 12)
# Fewer are just a job that ended between the sample and the poll.
_ORPHAN_CYCLES = 3


@dataclass
class Observed:
    """One cycle's sources, and the events of those that answered."""

    cycle: int
    sources: list[Source] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    usages: list[JobUsage] = field(default_factory=list)
    figures: list[Figures] = field(default_factory=list)
    # `Joined.orphans` of the cycle before.
    orphans: Mapping[str, int] = field(default_factory=dict)

    def add(self, source: Source, events: Iterable[object]) -> None:
        self.sources.append(source)
        if not source.error:
            for event in events:
                if isinstance(event, Slot):
                    self.slots.append(event)
                elif isinstance(event, Job):
                    self.jobs.append(event)
                elif isinstance(event, JobUsage):
                    self.usages.append(event)
                elif isinstance(event, Figures):
                    self.figures.append(event)


@dataclass
class Joined:
    efficiencies: list[JobEfficiency] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    sums: Sums = field(default_factory=Sums)
    # For how many cycles each HTCondor cgroup has been without its job.
    orphans: dict[str, int] = field(default_factory=dict)


def join(observed: Observed, rules: Rules) -> Joined:
    return _Join(observed, rules).run()


class _Join:
    def __init__(self, observed: Observed, rules: Rules) -> None:
        self._observed = observed
        self._rules = rules
        self._result = Joined()
        answered = [source for source in observed.sources if not source.error]
        self._sites = {each.name: each.site for each in answered if each.kind == "collector"}
        self._schedds = {each.name for each in answered if each.kind == "schedd"}
        self._usages = {each.job_id: each for each in observed.usages if each.scheduler != "slurm"}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._measured: defaultdict[str, list[JobEfficiency]] = defaultdict(list)
        # How many slots there are of each pool, states, names and size.
        self._slots: Counter[tuple[str, tuple[str, str], tuple[str, str], int]] = Counter()

    def run(self) -> Joined:
        jobs = {job.job_id: job for job in self._observed.jobs if self._rules.is_running(job)}
        self._find_orphans({job.job_id for job in self._observed.jobs} if self._usages else set())
        naming: dict[str, list[Slot]] = {}
        for slot in self._observed.slots:
            if slot.unreadable or slot.cpus is None or slot.cpus < 0 or not slot.name:
                self._odd_slot(slot)
            if slot.job_id and self._rules.speaks_for_its_job(slot):
                naming.setdefault(slot.job_id, []).append(slot)
            else:
                self._count_slot(slot, None)
        while naming:
            job_id, slots = naming.popitem()
            if job := jobs.pop(job_id, None):
                self._matched(job, slots)
            else:
                self._without_job(job_id, slots)
        self._without_slots(jobs.values())
        self._sum_up()
        slurm = [each for each in self._observed.usages if each.scheduler == "slurm"]
        # The old script knew no Slurm, so there is nothing to stay true to.
        efficiencies, findings = slurm_efficiency(
            slurm, self._result.sums, Rules(self._rules.settings)
        )
        self._result.efficiencies += efficiencies
        self._result.findings += findings
        return self._result

    def _find_orphans(self, running: set[str]) -> None:
        for job_id, usage in self._usages.items():
            if (
                job_id not in running
                and schedd_of(job_id) in self._schedds
                and not usage.silent_nodes
            ):
                cycles = self._result.orphans[job_id] = self._observed.orphans.get(job_id, 0) + 1
                if cycles == _ORPHAN_CYCLES:
                    detail = f"its cgroup on {usage.nodes[0]} outlives the job"
                    self._find(FindingKind.STALE_CGROUP, usage.cluster, job_id, detail)

    def _find(self, kind: FindingKind, pool: str, job_id: str | None, detail: str) -> None:
        cycle = self._observed.cycle
        self._result.findings.append(
            Finding(
                cycle=cycle,
                kind=kind,
                scheduler="htcondor",
                pool=pool,
                job_id=job_id,
                detail=detail,
            )
        )

    def _odd_slot(self, slot: Slot) -> None:
        odd = {*slot.unreadable}
        odd |= {"Cpus"} if slot.cpus is None or slot.cpus < 0 else set()
        odd |= set() if slot.name else {"Name"}
        detail = f"slot {slot.name or slot.position!r} has no usable {', '.join(sorted(odd))}"
        self._find(FindingKind.ODD_AD, slot.pool, slot.job_id, detail)

    def _count_slot(self, slot: Slot, job: Job | None) -> tuple[str, str]:
        rules = self._rules
        names = rules.names(slot, job)
        if rules.is_counted(slot):
            self._slots[slot.pool, rules.states(slot), names, rules.slot_cores(slot)] += 1
        return names

    def _matched(self, job: Job, slots: Sequence[Slot]) -> None:
        held = slots if len(slots) == 1 else self._rules.held_slots(job, slots)
        slot = held[0]
        names = self._count_slot(slot, job)
        if len(slots) > 1:
            self._count_other_slots(job, slots, held)
        if job.unreadable:
            detail = f"job {job.job_id!r} has no usable {', '.join(job.unreadable)}"
            self._find(FindingKind.ODD_AD, slot.pool, job.job_id, detail)
        self._counts[slot.pool, "matched"] += 1
        self._measured[slot.pool].append(self._efficiency(job, held, names))

    def _count_other_slots(self, job: Job, slots: Sequence[Slot], held: Sequence[Slot]) -> None:
        for other in held[1:]:
            self._count_slot(other, job)
        held_ids = set(map(id, held))
        for other in slots:
            if id(other) not in held_ids:
                self._count_slot(other, None)
                detail = f"slot {other.name!r} also names the job that runs in {held[0].name!r}"
                self._find(FindingKind.DUPLICATE_SLOT, other.pool, job.job_id, detail)

    def _efficiency(self, job: Job, held: Sequence[Slot], names: tuple[str, str]) -> JobEfficiency:
        rules, slot = self._rules, held[0]
        owner, account = rules.job_names(names, job)
        cores = rules.job_cores(held, job)
        event = JobEfficiency(
            cycle=self._observed.cycle,
            scheduler="htcondor",
            site=slot.site,
            pool=rules.job_pool(slot, job),
            job_id=job.job_id,
            owner=owner or None,
            account=account,
            host=(job.remote_host or "").rpartition("@")[2] or None,
            schedd=schedd_of(job.job_id),
            start_epoch=run_start(job),
            cores=cores,
        )
        kernel = self._usages.get(job.job_id) if self._usages else None
        if kernel and not covers(kernel, job, held):
            kernel = None
        if overuse := measure(
            event, rules.usage(job, kernel_usage(kernel) if kernel else None), rules
        ):
            self._counts[slot.pool, "overuse"] += 1
            self._result.findings.append(overuse)
        add_present_use(event, held, job, kernel)
        return event

    def _without_job(self, job_id: str, slots: Sequence[Slot]) -> None:
        for slot in slots:
            self._count_slot(slot, None)
        slot = min(slots, key=lambda slot: (slot.name or "", slot.pool))
        if schedd_of(job_id) in self._schedds:
            self._counts[slot.pool, "slot_only"] += 1
            detail = f"slot {slot.name!r} names a job that its schedd does not list as running"
            self._find(FindingKind.SLOT_ONLY, slot.pool, job_id, detail)
        else:
            self._counts[slot.pool, "unknown"] += 1

    def _without_slots(self, jobs: Iterable[Job]) -> None:
        is_blind = any(each.error for each in self._observed.sources if each.kind == "collector")
        for job in jobs:
            may_be_elsewhere = is_blind and job.remote_pool
            if (
                job.universe in _SLOTLESS_UNIVERSES
                or job.pool not in self._sites
                or may_be_elsewhere
            ):
                continue
            self._counts[job.pool, "job_only"] += 1
            where = f"{job.remote_host!r}" + (f" of {job.remote_pool!r}" if job.remote_pool else "")
            detail = f"no slot names the job, which its schedd has running in {where}"
            self._find(FindingKind.JOB_ONLY, job.pool, job.job_id, detail)

    def _sum_up(self) -> None:
        rules, sums = self._rules, self._result.sums
        bases = {
            pool: base_path("htcondor", site, pool, rules) for pool, site in self._sites.items()
        }
        for pool, base in bases.items():
            sums.add(Group(pool, base, "join"), {n: self._counts[pool, n] for n in JOIN_COUNTS})
            if rules.writes_status:
                sums.add(Group(pool, base, "slots"), dict.fromkeys(SLOT_STATES, 0))
                sums.add(Group(pool, base, "cpus"), dict.fromkeys(CPU_STATES, 0))
        for (pool, (state, cpu_state), names, cores), count in self._slots.items():
            sums.add(Group(pool, bases[pool], "slots"), {state: count})
            sums.add(Group(pool, bases[pool], "cpus"), {cpu_state: count * cores})
            for kind, name in zip(("owner", "account"), names, strict=True):
                if name and kind in rules.settings.metrics.groups:
                    group = Group(pool, bases[pool], kind, rules.part(name))
                    sums.add(group, {"Running": count, "Cores": count * cores})
        add_figures(sums, self._observed.figures, bases, rules)
        add_stranded(sums, self._observed.slots, bases, rules)
        for pool, efficiencies in self._measured.items():
            add_jobs(sums, pool, efficiencies, rules)
            add_hosts(sums, pool, efficiencies, rules)
            self._result.efficiencies += efficiencies
