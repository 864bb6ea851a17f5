"""The summary of one job, computed from its events.

The fields of these structs are the keys of `job --json`, in order.
"""

from collections.abc import Sequence

from msgspec import Struct

from jobtide.events import Finding, FindingKind, FinishedJob, JobEfficiency, StepStats
from jobtide.tools.job.advice import Advice, ResourceUse, advise

# A job that has not been seen for more cycles than this is no longer shown as running.
_MAX_SILENT_CYCLES = 4
# A job with a parallel phase needs the cores of that phase, but a single spike is not a phase.
_NEEDED_CORES_QUANTILE = 0.9


class JobEvents(Struct, frozen=True):
    """The events of one job. There is at least one efficiency, end or step."""

    efficiencies: Sequence[JobEfficiency]
    finished: FinishedJob | None
    steps: Sequence[StepStats]
    findings: Sequence[Finding]


class TimelinePoint(Struct, frozen=True):
    """What a job used in one cycle."""

    epoch: int
    used_cores: float | None
    memory_used_bytes: int | None


class RunSummary(Struct, frozen=True, kw_only=True):
    """One run of a job. A job that is evicted or requeued has several."""

    start_epoch: int | None
    last_seen_epoch: int
    nodes: list[str]
    cores: int | None
    cpu_seconds: float | None
    window_seconds: float | None
    efficiency_percent: float | None
    witness: str | None
    points: list[TimelinePoint]


class WorstStep(Struct, frozen=True):
    """The Slurm step that most needs attention. In JSON, the fields of `stats` are inlined."""

    stats: StepStats
    idle_core_seconds: float


class FindingSummary(Struct, frozen=True):
    """A job's latest finding of one kind."""

    kind: str
    detail: str


class JobSummary(Struct, frozen=True, kw_only=True):
    """Everything that `job` shows."""

    job_id: str
    scheduler: str
    owner: str | None
    state: str
    cores: int | None
    used_cores: float | None
    efficiency_percent: float | None
    memory_held_bytes: int | None
    memory_peak_bytes: int | None
    runs: list[RunSummary]
    finished: FinishedJob | None
    worst_step: WorstStep | None
    findings: list[FindingSummary]
    advice: Advice | None


def summarise_job(events: JobEvents, now: float, interval: int) -> JobSummary:
    """Summarise a job. Its totals come from its end if it has one, else from its last run."""
    latest = max(events.efficiencies, key=lambda each: each.cycle, default=None)
    finished = events.finished
    was_requeued = finished and latest and latest.cycle > finished.end_epoch + interval
    if was_requeued:
        finished = None
    runs = _summarise_runs(events.efficiencies)
    last_run = runs[-1] if runs else None
    points = last_run.points if last_run else []

    cores = held_bytes = None
    if latest:
        cores, held_bytes = latest.cores, latest.memory_held_bytes
    if finished:
        cores, held_bytes = cores or finished.cores, held_bytes or finished.memory_requested_bytes
    used_cores, measured_seconds = _average_cores(last_run, finished)
    efficiency_percent = None
    if cores and used_cores is not None:
        efficiency_percent = 100 * used_cores / cores

    any_event = latest or finished or events.steps[0]
    details_by_kind = {each.kind: each.detail for each in events.findings}
    use = ResourceUse(
        scheduler=any_event.scheduler,
        measured_seconds=measured_seconds,
        held_cores=cores or None,
        needed_cores=_needed_cores(used_cores, points),
        held_bytes=held_bytes or None,
        peak_bytes=_peak_bytes(points, finished),
        was_oom_killed=FindingKind.OOM_KILL in details_by_kind,
    )
    return JobSummary(
        job_id=any_event.job_id,
        scheduler=any_event.scheduler,
        owner=any_event.owner if isinstance(any_event, JobEfficiency) else any_event.user,
        state=_state(latest, finished, now, interval),
        cores=use.held_cores,
        used_cores=used_cores,
        efficiency_percent=efficiency_percent,
        memory_held_bytes=use.held_bytes,
        memory_peak_bytes=use.peak_bytes,
        runs=runs,
        finished=finished,
        worst_step=_worst_step(events.steps),
        findings=[FindingSummary(kind, detail) for kind, detail in details_by_kind.items()],
        advice=advise(use),
    )


def _state(
    latest: JobEfficiency | None, finished: FinishedJob | None, now: float, interval: int
) -> str:
    if finished:
        return "failed" if finished.failed else finished.status
    if latest and now - latest.cycle <= _MAX_SILENT_CYCLES * interval:
        return "running"
    return "unknown"


def _summarise_runs(efficiencies: Sequence[JobEfficiency]) -> list[RunSummary]:
    # Delivery is at least once, so a cycle may have several events.
    by_cycle = {each.cycle: each for each in efficiencies}
    by_start: dict[int | None, list[JobEfficiency]] = {}
    for _, event in sorted(by_cycle.items()):
        by_start.setdefault(event.start_epoch, []).append(event)
    return [_summarise_run(events) for events in by_start.values()]


def _summarise_run(events: Sequence[JobEfficiency]) -> RunSummary:
    latest = events[-1]
    measured = next((each for each in reversed(events) if each.window_seconds), latest)
    return RunSummary(
        start_epoch=latest.start_epoch,
        last_seen_epoch=latest.cycle,
        nodes=sorted({node for each in events for node in each.nodes or [each.host] if node}),
        cores=latest.cores,
        cpu_seconds=measured.cpu_seconds,
        window_seconds=measured.window_seconds,
        efficiency_percent=measured.efficiency_percent,
        witness=measured.witness,
        points=[
            TimelinePoint(each.cycle, each.cores_in_use(), each.memory_used_bytes)
            for each in events
        ],
    )


def _average_cores(
    run: RunSummary | None, finished: FinishedJob | None
) -> tuple[float | None, float]:
    """The cores in use on average, and the seconds over which that was measured."""
    if finished and finished.cores and finished.core_seconds and finished.cpu_seconds is not None:
        seconds = finished.core_seconds / finished.cores
        return finished.cpu_seconds / seconds, seconds
    if run and run.window_seconds and run.cpu_seconds is not None:
        return run.cpu_seconds / run.window_seconds, run.window_seconds
    return None, 0


def _needed_cores(average: float | None, points: Sequence[TimelinePoint]) -> float | None:
    rates = sorted(point.used_cores for point in points if point.used_cores is not None)
    if average is None or not rates:
        return average
    return max(average, rates[int(_NEEDED_CORES_QUANTILE * (len(rates) - 1))])


def _peak_bytes(points: Sequence[TimelinePoint], finished: FinishedJob | None) -> int | None:
    sizes = [point.memory_used_bytes for point in points]
    if finished:
        sizes.append(finished.memory_used_bytes)
    return max(filter(None, sizes), default=None)


def _worst_step(steps: Sequence[StepStats]) -> WorstStep | None:
    """The step with the most OOM kills, else the one that left the most core time unused."""
    # A batch script mostly waits for its steps, and extern always does.
    candidates = [each for each in steps if each.step[0].isdigit() or each.oom_kills]
    if not candidates:
        candidates = [each for each in steps if each.step != "extern"]
    if not candidates:
        return None
    worst = max(candidates, key=lambda each: (each.oom_kills or 0, _idle_core_seconds(each)))
    return WorstStep(worst, _idle_core_seconds(worst))


def _idle_core_seconds(step: StepStats) -> float:
    if step.cores is None or step.cpu_seconds is None:
        return 0
    return max(step.cores * (step.epoch - step.start_epoch) - step.cpu_seconds, 0)
