"""Do points resume soon after each fault, and does a fault cost only the cycles that it must?"""

import math
import time
from typing import NamedTuple

from jobtide.runtime.services import POLLERS
from tests.faults.oracle import part
from tests.faults.points import SOURCE
from tests.faults.rig import INTERVAL, QUERY_SECONDS

LIMIT_SECONDS = 3 * INTERVAL
_POLLERS = (*POLLERS, *(f"{poller}:real" for poller in POLLERS))
# The daemons that a fault on each target keeps from answering.
_HUNG = {"schedd": ("ap2@example.org",), "collectors": ("spare1", "spare2", "spare3")}


class Viewer:
    """Asks Graphite and the exporter, as dashboards would, and notes when both have each cycle."""

    def __init__(self, rig, marks):
        # By whole cycle: when Graphite had it, and when the exporter had got as far too.
        self.stored, self.seen = {}, {}
        self._rig = rig
        self._marks = {f"{rig.deployment.prefix}.{path}": value for path, value in marks.items()}

    def advance(self):
        series = self._rig.graphite.series(*self._marks, since="-60s")
        whole = (
            {cycle for cycle, found in series.get(path, {}).items() if found == value}
            for path, value in self._marks.items()
        )
        served, _ = self._rig.scrape()
        now = time.time()
        self.stored = dict.fromkeys(set.intersection(*whole), now) | self.stored
        self.seen = {cycle: now for cycle in self.stored if cycle <= served} | self.seen


def resumed(seen, after):
    """When a whole cycle that began after that time was first seen."""
    return min((at for cycle, at in seen.items() if cycle >= after), default=math.inf)


class Recovery(NamedTuple):
    kind: str
    ended: float
    # When the lasting faults that overlap it had ended too.
    quiet: float
    delay: float

    @property
    def is_own(self):
        """Whether no other fault gave it as much as a cycle more."""
        return self.quiet - self.ended < INTERVAL


def recoveries(faults, seen):
    """Only a lasting fault puts off another's deadline, and only if it began before that."""
    lasting = sorted((fault for fault in faults if fault.target), key=lambda fault: fault.began)
    for fault in faults:
        quiet = fault.ended
        for other in lasting:
            if other.ended > quiet:
                if other.began > min(resumed(seen, quiet), quiet + LIMIT_SECONDS):
                    break
                quiet = other.ended
        yield Recovery(fault.kind, fault.ended, quiet, resumed(seen, quiet) - quiet)


def late_recoveries(found):
    """One problem for each quiet time, with the faults that had just ended."""
    late = {}
    for each in sorted(found, key=lambda each: -each.ended):
        if each.delay > LIMIT_SECONDS:
            late.setdefault((each.quiet, each.delay), []).append(each.kind)
    for (quiet, delay), kinds in sorted(late.items()):
        yield f"{quiet:.1f}: points resumed {delay:.1f} s after: {', '.join(kinds[:8])}"


def is_during(cycle, fault, margin=0):
    return fault.began - INTERVAL - margin <= cycle <= fault.ended + margin


def cycles_due(first, last, faults):
    """The cycles in which every poller was running, by the true clock."""
    costly = [fault for fault in faults if fault.costs_polls]
    return [
        cycle
        for cycle in range(first, last + 1, INTERVAL)
        if not any(is_during(cycle, fault, INTERVAL) for fault in costly)
    ]


def missing_polls(cycles, poll_ends, stored, faults):
    """Each of these cycles must be in Graphite with all that could answer, whatever else failed."""
    for cycle in cycles:
        during = [fault for fault in faults if fault.target and is_during(cycle, fault, INTERVAL)]
        hung = {name for fault in during for name in _HUNG.get(fault.target, ())}
        ends, values = poll_ends.get(cycle, {}), stored.get(cycle, {})
        lacking = [f"the poll of {poller}" for poller in _POLLERS if poller not in ends]
        for source in (source for end in ends.values() for source in end.sources):
            # A busy machine can make a real daemon miss its whole deadline.
            may_be_down = source.name in hung or (source.error and source.seconds >= QUERY_SECONDS)
            up = values.get(f"{SOURCE}{source.kind}.{part(source.name)}.up")
            if source.kind in ("collector", "schedd") and up != 1 and not (up == 0 and may_be_down):
                lacking.append(f"{source.name} ({source.error or f'up is {up}'})")
        if lacking:
            what = ", ".join(lacking[:4]) if values else "all points"
            yield f"{cycle}: lacks {what}; during: {', '.join(f.kind for f in during)}"


def early_points(first_point):
    for cycle, at in first_point.items():
        if cycle > at + INTERVAL:
            yield f"{cycle}: it had points {cycle - at:.0f} s before it began"
