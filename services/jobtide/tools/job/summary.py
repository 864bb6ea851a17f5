"""One job's story, from its events."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict

from jobtide.events import Finding, FindingKind, FinishedJob, JobEfficiency, StepStats
from jobtide.tools.formatting import duration, printable, size
from jobtide.tools.job.advice import advise

_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 48
_QUIET_CYCLES = 4


class JobEvents(NamedTuple):
    efficiencies: Sequence[JobEfficiency]
    finished: FinishedJob | None
    steps: Sequence[StepStats]
    findings: Sequence[Finding]


def _run(events: Sequence[JobEfficiency]) -> dict[str, Any]:
    measured = next((each for each in reversed(events) if each.window_seconds), events[-1])
    return {
        "start_epoch": events[-1].start_epoch,
        "last_seen_epoch": events[-1].cycle,
        "nodes": sorted({node for each in events for node in each.nodes or [each.host] if node}),
        "cores": events[-1].cores,
        "cpu_seconds": measured.cpu_seconds,
        "window_seconds": measured.window_seconds,
        "efficiency_percent": measured.efficiency_percent,
        "witness": measured.witness,
        "points": [
            {
                "epoch": each.cycle,
                "used_cores": each.cores_in_use(),
                "memory_used_bytes": each.memory_used_bytes,
            }
            for each in events
        ],
    }


def _runs(efficiencies: Sequence[JobEfficiency]) -> list[dict[str, Any]]:
    runs: dict[int | None, list[JobEfficiency]] = {}
    for _, event in sorted({each.cycle: each for each in efficiencies}.items()):
        runs.setdefault(event.start_epoch, []).append(event)
    return [_run(events) for events in runs.values()]


def _worst_step(steps: Sequence[StepStats]) -> dict[str, Any] | None:
    """One that ran out of memory, else the one that left the most core time unused."""

    def idle_core_seconds(step: StepStats) -> float:
        if step.cores is None or step.cpu_seconds is None:
            return 0
        return max(step.cores * (step.epoch - step.start_epoch) - step.cpu_seconds, 0)

    # A batch script mostly waits for its steps, and extern always does.
    numbered = [each for each in steps if each.step[0].isdigit() or each.oom_kills]
    candidates = numbered or [each for each in steps if each.step != "extern"]
    worst = max(
        candidates, key=lambda each: (each.oom_kills or 0, idle_core_seconds(each)), default=None
    )
    return asdict(worst) | {"idle_core_seconds": idle_core_seconds(worst)} if worst else None


def explain(events: JobEvents, now: float, interval: int) -> dict[str, Any]:
    """There must be an efficiency, an end or a step."""
    done, runs = events.finished, _runs(events.efficiencies)
    last = max(events.efficiencies, key=lambda each: each.cycle, default=None)
    if done and last and last.cycle > done.end_epoch + interval:
        done = None  # a Slurm job that was requeued
    run: dict[str, Any] = runs[-1] if runs else {"points": [], "window_seconds": None}
    cores = (last and last.cores) or (done and done.cores) or None
    seconds = run["window_seconds"] or 0
    used = run["cpu_seconds"] / seconds if seconds else None
    if done and done.cores and done.core_seconds and done.cpu_seconds is not None:
        seconds = done.core_seconds / done.cores
        used = done.cpu_seconds / seconds
    # A job with a parallel phase needs the cores of that phase, but one spike is no phase.
    rates = sorted(each["used_cores"] for each in run["points"] if each["used_cores"] is not None)
    needed = None if used is None else max([used, *rates[int(0.9 * (len(rates) - 1)) :][:1]])
    peaks = [each["memory_used_bytes"] for each in run["points"]] + [
        done and done.memory_used_bytes
    ]
    peak = max(filter(None, peaks), default=None)
    held = (last and last.memory_held_bytes) or (done and done.memory_requested_bytes) or None
    who = last or done or events.steps[0]
    is_live = last and now - last.cycle <= _QUIET_CYCLES * interval
    findings = {each.kind: each for each in events.findings}
    return {
        "job_id": who.job_id,
        "scheduler": who.scheduler,
        "owner": who.owner if isinstance(who, JobEfficiency) else who.user,
        "state": ("failed" if done.failed else done.status)
        if done
        else "running"
        if is_live
        else "unknown",
        "cores": cores,
        "used_cores": used,
        "efficiency_percent": 100 * used / cores if cores and used is not None else None,
        "memory_held_bytes": held,
        "memory_peak_bytes": peak,
        "runs": runs,
        "finished": asdict(done) if done else None,
        "worst_step": _worst_step(events.steps),
        "findings": [{"kind": kind, "detail": each.detail} for kind, each in findings.items()],
        "advice": advise(
            who.scheduler, seconds, cores, needed, held, peak, FindingKind.OOM_KILL in findings
        ),
    }


def chart(points: Sequence[dict[str, Any]], name: str, top: float | None) -> str:
    """Over time, from 0 to `top`. A time without a measurement is blank."""
    first, span = points[0]["epoch"], points[-1]["epoch"] - points[0]["epoch"]
    columns: list[list[float]] = [[] for _ in range(min(len(points), _CHART_WIDTH))]
    for point in points:
        if point[name] is not None:
            columns[round((len(columns) - 1) * (point["epoch"] - first) / (span or 1))].append(
                point[name]
            )
    top = top or max((max(column) for column in columns if column), default=0) or 1
    heights = [round((len(_BARS) - 1) * sum(c) / len(c) / top) if c else None for c in columns]
    return "".join(" " if n is None else _BARS[min(max(n, 0), len(_BARS) - 1)] for n in heights)


def as_text(story: dict[str, Any]) -> str:
    def when(epoch: float | None) -> str:
        return (
            time.strftime("%Y-%m-%d %H:%M", time.localtime(epoch)) if epoch else "an unknown time"
        )

    cores, used, held = story["cores"], story["used_cores"], story["memory_held_bytes"]
    rows = [("Job", f"{story['job_id']} of {story['owner']}, {story['state']}")]
    for number, run in enumerate(story["runs"], 1):
        rows.append(
            (f"Run {number}", f"from {when(run['start_epoch'])} on {', '.join(run['nodes'])}")
        )
        rows.append(
            ("  cores", f"|{chart(run['points'], 'used_cores', run['cores'])}| 0 to {run['cores']}")
        )
        rows.append(
            ("  memory", f"|{chart(run['points'], 'memory_used_bytes', held)}| 0 to {size(held)}")
        )
    if done := story["finished"]:
        code = "" if done["exit_code"] is None else f", with exit code {done['exit_code']}"
        rows.append(
            ("Ended", f"{when(done['end_epoch'])} on {', '.join(done['hosts']) or '-'}{code}")
        )
    rows.append(
        (
            "CPU",
            "not measured yet" if used is None else f"{used:.1f} of {cores or '?'} cores in use",
        )
    )
    rows.append(("Memory", f"{size(story['memory_peak_bytes'])} at its peak, of {size(held)}"))
    if step := story["worst_step"]:
        idle, rss = duration(step["idle_core_seconds"]), size(step["max_rss_bytes"])
        rows.append(
            ("Worst step", f"{step['step']}: {idle} of core time unused, largest task {rss}")
        )
    rows += [("Finding", f"{each['kind']}: {each['detail']}") for each in story["findings"]]
    rows += [("Advice", story["advice"]["text"])] if story["advice"] else []
    return "\n".join(f"{label:11}{printable(text)}" for label, text in rows)
