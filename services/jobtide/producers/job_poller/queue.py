"""One schedd's jobs by state, owner and hold reason."""

from collections import Counter
from collections.abc import Iterable, Iterator

from jobtide.producers.job_poller.ads import RUNNING, JobAd

# By the group's kind and name.
Totals = dict[tuple[str, str], dict[str, float]]

_WAITING: dict[int | None, str] = {1: "idle", 5: "held"}


def _zeros(kind: str) -> dict[str, float]:
    return {"jobs": 0} if kind == "queue.hold_code" else {"idle": 0, "held": 0, "running": 0}


def queue_totals(ads: Iterable[JobAd], now: int, before: Totals) -> Totals:
    """A group that had jobs `before` and has none now is there with zeros."""
    totals = {key: _zeros(key[0]) for key, values in before.items() if any(values.values())}
    totals["queue.total", ""] = _zeros("queue.total")
    running: Counter[str | None] = Counter()

    def groups_of(owner: str | None) -> Iterator[dict[str, float]]:
        for key in (("queue.total", ""), *([("queue.owner", owner)] if owner else ())):
            yield totals.get(key) or totals.setdefault(key, _zeros(key[0]))

    for ad in ads:
        if (state := _WAITING.get(ad.status)) is None:
            running[ad.owner] += ad.status in RUNNING
            continue
        if state == "held":
            code = "unknown" if ad.hold_code is None else str(ad.hold_code)
            totals.setdefault(("queue.hold_code", code), {"jobs": 0})["jobs"] += 1
        for values in groups_of(ad.owner):
            values[state] += 1
            if ad.status_epoch:
                waited = max((ad.server_epoch or now) - ad.status_epoch, 0)
                total, longest = f"total_{state}_seconds", f"longest_{state}_seconds"
                values[f"timed_{state}"] = values.get(f"timed_{state}", 0) + 1
                values[total] = values.get(total, 0) + waited
                values[longest] = max(values.get(longest, 0), waited)
    for owner, count in (+running).items():
        for values in groups_of(owner):
            values["running"] += count
    return totals
