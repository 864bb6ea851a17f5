"""One schedd's jobs by state, owner and hold reason."""

from collections.abc import Iterable

from jobtide.job_poller.ads import RUNNING, JobAd

# By the group's kind and name.
Totals = dict[tuple[str, str], dict[str, float]]

_STATES: dict[int | None, str] = {1: "idle", 5: "held", **dict.fromkeys(RUNNING, "running")}


def _zeros(kind: str) -> dict[str, float]:
    return {"jobs": 0} if kind == "queue.hold_code" else {"idle": 0, "held": 0, "running": 0}


def queue_totals(ads: Iterable[JobAd], now: int, before: Totals) -> Totals:
    """A group that had jobs `before` and has none now is there with zeros."""
    totals = {key: _zeros(key[0]) for key, values in before.items() if any(values.values())}
    totals["queue.total", ""] = _zeros("queue.total")
    for ad in ads:
        if (state := _STATES.get(ad.status)) is None:
            continue
        if state == "held":
            code = "unknown" if ad.hold_code is None else str(ad.hold_code)
            totals.setdefault(("queue.hold_code", code), {"jobs": 0})["jobs"] += 1
        for key in (("queue.total", ""), *([("queue.owner", ad.owner)] if ad.owner else ())):
            values = totals.get(key) or totals.setdefault(key, _zeros(key[0]))
            values[state] += 1
            if state != "running" and ad.status_epoch:
                waited = max((ad.server_epoch or now) - ad.status_epoch, 0)
                total, longest = f"total_{state}_seconds", f"longest_{state}_seconds"
                values[f"timed_{state}"] = values.get(f"timed_{state}", 0) + 1
                values[total] = values.get(total, 0) + waited
                values[longest] = max(values.get(longest, 0), waited)
    return totals
