"""Is each Slurm point right? Samples take time, so "right" is true at a moment near the cycle."""

from collections import defaultdict

from tests.faults.nodes import CPU_SECONDS_PER_CORE, LIMIT_PER_CORE, RSS_PER_CORE, SAMPLE_SECONDS
from tests.faults.rig import INTERVAL

BASE = "slurm.lab.hpc."
_UP = "jobtide.source.nodes.step-aggregator.up"
# A node counts as silent after three samples and 2 s; the rest is for the last sample's way.
_BEFORE_SECONDS = 3 * SAMPLE_SECONDS + 2 + INTERVAL
_AFTER_SECONDS = INTERVAL


def is_marked(values):
    return values.get(f"{BASE}join.coverage", 100) < 100


def wrong_slurm_points(cycle, values, allocations):
    groups = defaultdict(dict)
    for path, value in values.items():
        if path.startswith(BASE):
            group, _, name = path.removeprefix(BASE).rpartition(".")
            groups[group][name] = value
    if bool(groups) != (values.get(_UP) == 1):
        yield f"{cycle}: {_UP} is {values.get(_UP)}, with {len(groups)} groups of series"
    elif groups and not is_marked(values):
        near = _Near(cycle - _BEFORE_SECONDS, cycle + _AFTER_SECONDS, allocations)
        for group in groups.keys() | {
            "metrics",
            *(f"host.{allocation.node}" for allocation in allocations),
        }:
            for problem in near.judge(group, groups[group], groups["metrics"].get("cores", 0)):
                yield f"{cycle}: {BASE}{group}: {problem}: {groups[group]}"


class _Near:
    def __init__(self, first, last, allocations):
        self._first, self._last = first, last
        self._allocations = [
            allocation
            for allocation in allocations
            if allocation.start <= last and allocation.end >= first
        ]

    def judge(self, group, series, all_cores):
        if group == "join":
            jobs = len({allocation.job_id for allocation in self._seated(all_cores).values()})
            if series != {"matched": jobs, "unknown": 0, "overuse": 0, "coverage": 100}:
                yield f"not {jobs} matched jobs"
        elif group.startswith("now."):
            held = series.get("memory_held_bytes", 0) / LIMIT_PER_CORE
            if series.get("memory_used_bytes", 0) != held * RSS_PER_CORE:
                yield "not the jobs' memory"
            if series.get("cores_used", 0) > self._most_cores_used():
                yield "uses more cores than the jobs' bursts"
            if (int(held) | int(series.get("cores_held", 0))) & ~int(all_cores):
                yield "holds what no job has"
        else:
            host = group.removeprefix("host.") if group.startswith("host.") else None
            allocations = [
                allocation for allocation in self._allocations if host in (None, allocation.node)
            ]
            yield from self._judge_cores(series, allocations)

    def _most_cores_used(self):
        """A burst shows between two samples, which a late sweep can bring closer together."""
        bursting = sum(
            each.cores
            for each in self._allocations
            if each.burst <= self._last and each.burst_seen >= self._first
        )
        return bursting * CPU_SECONDS_PER_CORE / (SAMPLE_SECONDS / 4)

    def _seated(self, cores):
        return {
            allocation.cores: allocation
            for allocation in self._allocations
            if allocation.cores & int(cores)
        }

    def _judge_cores(self, series, allocations):
        cores, measured = int(series.get("cores", 0)), int(series.get("measuredcores", 0))
        possible = sum({allocation.cores for allocation in allocations})
        certain = sum(s.cores for s in allocations if s.start < self._first and s.end > self._last)
        if cores & ~possible or certain & ~cores or measured & ~cores:
            yield f"seats {cores:b} are not between {certain:b} and {possible:b}"
        elif not self._is_cpu_time_of(series.get("cputime", 0), measured, allocations):
            yield "not the measured jobs' CPU time"
        # A job is measured from its first second's sample on.
        elif (
            sum(s.cores for s in allocations if s.cores & certain and s.start < self._first - 2)
            & ~measured
        ):
            yield "a job is not measured"
        elif measured:
            yield from self._judge_windows(series, [s for s in allocations if s.cores & measured])

    def _is_cpu_time_of(self, seconds, measured, allocations):
        doubled = seconds / CPU_SECONDS_PER_CORE - measured
        possible = sum({each.cores for each in allocations if each.burst <= self._last})
        undoubled = sum({each.cores for each in allocations if each.burst >= self._first})
        if doubled < 0 or doubled % 1:
            return False
        seats = int(doubled)
        return not (seats & ~(measured & possible) or measured & ~undoubled & ~seats)

    def _judge_windows(self, series, allocations):
        ages = defaultdict(list)
        for allocation in allocations:
            ages[allocation.cores] += [
                max(self._first - allocation.start, 0),
                self._last - allocation.start,
            ]
        jobs = {allocation.job_id: cores for cores, allocation in self._seated(sum(ages)).items()}
        for name, weights in (
            ("corewallclocktime", {cores: cores for cores in ages}),
            ("wallclocktime", dict.fromkeys(jobs.values(), 1)),
        ):
            low, high = (sum(n * pick(ages[c]) for c, n in weights.items()) for pick in (min, max))
            if not low <= series[name] <= high:
                yield f"{name} is not from {low:.0f} to {high:.0f}"
        # Both sides are rounded to two decimals.
        efficiency = 100 * series["cputime"] / series["corewallclocktime"]
        if abs(series["efficiency"] - efficiency) > 0.01 + efficiency / 100:
            yield f"efficiency is not {efficiency:.2f}"
