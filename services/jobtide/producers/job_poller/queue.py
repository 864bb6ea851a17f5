"""The totals of one schedd's queue: its jobs by state, owner and hold reason."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import Totals
from jobtide.metrics.catalogue.status_series import QUEUE_STATES
from jobtide.producers.job_poller.ads import RUNNING, JobAd

# By JobStatus.
_WAITING_STATES: dict[int | None, str] = {1: "idle", 5: "held"}


class QueueGroup(NamedTuple):
    """One group of a queue's series, such as those of one owner."""

    kind: str
    name: str = ""


QueueTotals = dict[QueueGroup, Totals]

_WHOLE_QUEUE = QueueGroup(kinds.QUEUE_TOTAL.path)


def queue_totals(ads: Iterable[JobAd], now: int, before: QueueTotals) -> QueueTotals:
    """Count a queue. A group that had jobs `before` and has none now is there with zeros."""
    totals = {group: _zeros(group) for group, values in before.items() if any(values.values())}
    totals[_WHOLE_QUEUE] = _zeros(_WHOLE_QUEUE)

    def totals_of(group: QueueGroup) -> Totals:
        return totals.setdefault(group, _zeros(group))

    # These two are cached because a queue can hold a million jobs, with few owners and codes.
    @cache
    def totals_for_owner(owner: str | None) -> list[Totals]:
        groups = [_WHOLE_QUEUE]
        if owner:
            groups.append(QueueGroup(kinds.QUEUE_OWNER.path, owner))
        return [totals_of(group) for group in groups]

    @cache
    def totals_for_hold_code(code: int | None) -> Totals:
        name = "unknown" if code is None else str(code)
        return totals_of(QueueGroup(kinds.QUEUE_HOLD_CODE.path, name))

    running: Counter[str | None] = Counter()
    for ad in ads:
        state = _WAITING_STATES.get(ad.status)
        if state is None:
            running[ad.owner] += ad.status in RUNNING
            continue
        if state == "held":
            totals_for_hold_code(ad.hold_code)["jobs"] += 1
        for values in totals_for_owner(ad.owner):
            values[state] += 1
            if ad.status_epoch:
                _add_wait(values, state, max((ad.server_epoch or now) - ad.status_epoch, 0))
    for owner, count in running.items():
        if count:
            for values in totals_for_owner(owner):
                values["running"] += count
    return totals


def _zeros(group: QueueGroup) -> Totals:
    if group.kind == kinds.QUEUE_HOLD_CODE.path:
        return {"jobs": 0}
    return dict.fromkeys(QUEUE_STATES, 0)


def _add_wait(values: Totals, state: str, seconds: int) -> None:
    """Add one job's time in its state to the longest wait, and to the inputs of the mean."""
    timed, total, longest = f"timed_{state}", f"total_{state}_seconds", f"longest_{state}_seconds"
    values[timed] = values.get(timed, 0) + 1
    values[total] = values.get(total, 0) + seconds
    values[longest] = max(values.get(longest, 0), seconds)
