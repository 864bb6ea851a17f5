"""What `condor_q` allows for the series of waiting jobs, which are asked for every fifth cycle."""

from collections import defaultdict
from itertools import product
from statistics import fmean
from typing import NamedTuple

from tests.truth.allowed import Allowed, add_up, is_settled, pool_path, versions
from tests.truth.loads import OWNER, SCHEDDS
from tests.truth.recording import INTERVAL

_TURN_CYCLES = 5
_STATES = {1: "idle", 2: "running", 5: "held", 6: "running", 7: "running"}
_COUNTS = ("idle", "held", "running", "unmaterialized", "unmaterialized_held")


class _Member(NamedTuple):
    """Jobs that were, or may have been, in a state when a schedd was asked."""

    state: str
    least: int
    most: int
    ages: tuple[float, float] = (0, 0)


def _members(recording, schedd, cycle):
    readings, latest = recording.around(cycle), recording.latest_poll(cycle)
    for ads in versions([each.jobs[schedd] for each in readings]).values():
        is_certain = is_settled(ads, "JobStatus", "EnteredCurrentStatus")
        seen = [ad for ad in ads if ad]
        since = min(ad["EnteredCurrentStatus"] for ad in seen)
        states = {_STATES.get(ad["JobStatus"]) for ad in seen}
        states |= {f"hold_code.{ad['HoldReasonCode']}" for ad in seen if ad["JobStatus"] == 5}
        if not is_certain:
            states |= {"idle", "running"}
        for state in states:
            yield _Member(state, is_certain, 1, (cycle - since - 1, latest - since))
    for ads in versions([each.factories.get(schedd, {}) for each in readings]).values():
        left = [ad["TotalSubmitProcs"] - ad["JobMaterializeNextProcId"] if ad else 0 for ad in ads]
        most = max(left) if all(ads) else max(ad["TotalSubmitProcs"] for ad in ads if ad)
        yield _Member("unmaterialized", min(left), most)


def _figures(members, states):
    """Each series' range, and whether it has to be written."""
    by_state = {state: [] for state in states}
    for member in members:
        by_state[member.state].append(member)
    for state, found in by_state.items():
        least, most = add_up((each.least, each.most) for each in found)
        yield state, (least, most), least > 0
        if found and state in ("idle", "held"):
            certain = [each.ages[0] for each in found if each.least]
            oldest = max(each.ages[1] for each in found)
            yield f"longest_{state}_seconds", (max(certain, default=0), oldest), least > 0
            mean = (0, oldest)
            if least == most:
                mean = fmean(certain), fmean(each.ages[1] for each in found)
            yield f"mean_{state}_seconds", mean, least > 0


def queue_points(recording, pool, cycle, was_down):
    """`was_down(cycle)` says whether a source failed then, so that a schedd may miss a turn."""
    earlier = range(cycle, cycle - 2 * _TURN_CYCLES * INTERVAL - 1, -INTERVAL)
    earlier = [each for each in earlier if each in recording.cycles]
    has_missed = any(map(was_down, earlier))
    turns = earlier if has_missed else earlier[:_TURN_CYCLES]
    choices = []
    for schedd in SCHEDDS[pool]:
        answers = [list(_members(recording, schedd, turn)) for turn in turns]
        may_be_missing = has_missed or recording.is_starting(turns[-1])
        choices.append(answers + [[]] * may_be_missing)
    ranges, due = defaultdict(set), defaultdict(int)
    combinations = list(product(*choices))
    # A hold code that one turn met counts 0 in another.
    states = {*_COUNTS, *(each.state for choice in choices for turn in choice for each in turn)}
    for answers in combinations:
        members = [each for answer in answers for each in answer]
        for series, bounds, is_due in _figures(members, states):
            ranges[series].add(bounds)
            due[series] += is_due
    for series, bounds in ranges.items():
        names = [f"total.{series}", f"owner.{OWNER}.{series}"]
        for name in [f"{series}.jobs"] if series.startswith("hold_code") else names:
            is_due = due[series] == len(combinations)
            path = f"{pool_path(pool)}.queue.{name}"
            yield Allowed(path, tuple(sorted(bounds)), is_due, "condor_q")
