"""One run: start, break things, let the pipeline recover, and judge what it wrote."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from random import Random
from typing import NamedTuple

from jobtide.sources.simulator.source import SimulatedSource
from tests.faults import delivery
from tests.faults.faults import KINDS, Faults, plan
from tests.faults.nodes import SlurmLoad
from tests.faults.points import is_unknowable, is_whole, wrong_condor_points
from tests.faults.rig import Rig
from tests.faults.slurm_points import BASE, is_marked, wrong_slurm_points
from tests.faults.tap import Tap
from tests.faults.vitals import Vitals, false_health
from tests.servers.condor import AP1
from tests.support import eventually, json_lines

_MEAN_PAUSE_SECONDS = 2.4
_PATIENCE_SECONDS = 90


class Outcome(NamedTuple):
    figures: dict[str, int]
    # By check.
    problems: dict[str, list[str]]


@contextmanager
def repeating(action, pause):
    stop = threading.Event()

    def repeat():
        while not stop.wait(pause):
            action()

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        done.result()


def lasting(check):
    """What a check still finds once the pipeline has had time to deliver."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (problems := list(check())) and time.monotonic() < deadline:
        time.sleep(1)
    return problems


def run(folder, servers, number, seed, plant=False, say=print):
    with ExitStack() as stack:
        rig = stack.enter_context(closing(Rig(folder, servers, plant)))
        sources = SimulatedSource(), rig.pool.source()
        rig.start_all()
        tap = stack.enter_context(closing(Tap(rig.deployment.settings)))
        stack.enter_context(repeating(tap.advance, 0.1))
        slurm, vitals = SlurmLoad(rig.nodes, Random(seed), tap.was_sampled), Vitals(rig)

        def whole_cycle(after):
            return min((c for c, v in tap.cycles().items() if c > after and is_whole(v)), default=0)

        with (
            repeating(slurm.advance, 0.2),
            repeating(rig.pool.end_jobs, 2),
            repeating(vitals.advance, 1),
        ):
            # Until its watcher has started, a job is unknown and not silent.
            eventually(slurm.are_all_sampled, 180)
            watched = time.time()
            first = eventually(lambda: whole_cycle(watched), 180)
            _inject(Faults(rig, tap), number, Random(seed), say)
            mended = time.time()
            stuck = lasting(lambda: [] if whole_cycle(mended) else ["no whole cycle follows"])
            last = whole_cycle(mended) or mended
        say("judging")
        eventually(slurm.are_all_sampled)
        slurm.end_all()
        outcome = _judge(rig, tap, sources, slurm.allocations, lambda cycle: first <= cycle <= last)
        readings = [each for series in vitals.readings.values() for each in series]
        figures = {
            "faults": number,
            **outcome.figures,
            "cycles scraped": len(vitals.scrapes),
            "health readings": len(readings),
            "health readings, unhealthy": sum(not each.is_healthy for each in readings),
        }
        problems = outcome.problems | {
            "health": list(false_health(vitals.readings)),
            "exporter": list(delivery.wrong_scrapes(vitals.scrapes, tap.cycles())),
            "recovery": [*stuck, *rig.crashes()],
        }
        return Outcome(figures, {check: found for check, found in problems.items() if found})


def _inject(faults, number, random, say):
    with ThreadPoolExecutor(number) as threads:
        running = []
        for index, kind in enumerate(plan(number, random), 1):
            time.sleep(random.uniform(0, 2 * _MEAN_PAUSE_SECONDS))
            say(f"{time.time():.1f} {index}/{number} {kind}")
            running.append(threads.submit(KINDS[kind], faults, Random(random.random())))
        for each in running:
            each.result()


def _judge(rig, tap, sources, allocations, is_judged):
    condor_ids, stored = rig.pool.finished(), {}
    logged_ids = [job_id for job_id in condor_ids if job_id.startswith(AP1)]
    accepted = {event.cycle for event in tap.events("observations") if is_judged(event.cycle)}

    def undelivered():
        published = {cycle: values for cycle, values in tap.cycles().items() if is_judged(cycle)}
        in_graphite = rig.graphite.cycles(rig.deployment.prefix)
        stored.update((cycle, values) for cycle, values in in_graphite.items() if is_judged(cycle))
        yield from delivery.lost_points(published, stored)
        yield from delivery.lost_cycles(accepted, stored, tap.events("findings"))
        yield from delivery.wrong_ends(allocations, tap.events("cgroups"))
        yield from delivery.wrong_lives(logged_ids, tap.events("lifecycle"))
        yield from delivery.wrong_dead_letters(tap.corrupt, tap.events("dead-letters"))
        finished = {job.job_id for job in tap.events("history")}
        for job_id in sorted(
            {*condor_ids, *(allocation.job_id for allocation in allocations)} - finished
        ):
            yield f"job {job_id} ended, and is not in the history"

    problems = {"delivery": lasting(undelivered), "points": []}
    for cycle, values in stored.items():
        problems["points"] += wrong_condor_points(cycle, values, sources)
        problems["points"] += wrong_slurm_points(cycle, values, allocations)
    out = rig.deployment.folder / "report"
    # A job of a node whose clock was ahead ended in the future.
    rig.deployment.run("report", "--out", out, "--now", int(time.time()) + 86400)
    problems["report"] = list(delivery.wrong_report(out / "jobs.csv", condor_ids, allocations))
    tasks = json_lines(rig.deployment.run("progress", "--json").stdout)
    problems["progress"] = list(delivery.wrong_progress(tasks, logged_ids))
    excused = [path for v in stored.values() if is_marked(v) for path in v if path.startswith(BASE)]
    figures = {
        "cycles accepted": len(accepted),
        "cycles written whole": sum(map(is_whole, stored.values())),
        "cycles written, marked incomplete": sum(not is_whole(v) for v in stored.values()),
        "cycles not written": len(accepted - stored.keys()),
        "points in Graphite": sum(map(len, stored.values())),
        "points with no known answer": sum(is_unknowable(p) for v in stored.values() for p in v),
        "points excused by Slurm's coverage": len(excused),
        "finished jobs": len({*condor_ids, *(allocation.job_id for allocation in allocations)}),
        "jobs followed in an event log": len(logged_ids),
        "end events": 2 * len(allocations),
        "corrupt messages": len(tap.corrupt),
    }
    return Outcome(figures, problems)
