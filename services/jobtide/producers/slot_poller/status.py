"""The figures of queues, shares and daemons, from ads that the collector already has."""

from collections.abc import Iterator
from typing import NamedTuple

from jobtide.events import Figures
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import GroupKind
from jobtide.sources.condor.ads import Ad, Flag, Real, Text, Whole, attribute
from jobtide.sources.condor.interface import Answer


class StatusAd(Ad):
    """The attributes that are read from schedd, submitter, accounting and negotiator ads."""

    my_types = ("scheduler", "submitter", "accounting", "negotiator")

    name: Text = attribute("Name")
    schedd: Text = attribute("ScheddName")
    idle: Whole = attribute("IdleJobs")
    held: Whole = attribute("HeldJobs")
    running: Whole = attribute("RunningJobs")
    total_idle: Whole = attribute("TotalIdleJobs")
    total_held: Whole = attribute("TotalHeldJobs")
    total_running: Whole = attribute("TotalRunningJobs")
    duty_cycle: Real = attribute("RecentDaemonCoreDutyCycle")
    cycle_seconds: Real = attribute("LastNegotiationCycleDuration0")
    is_group: Flag = attribute("IsAccountingGroup")
    priority: Real = attribute("Priority")
    factor: Real = attribute("PriorityFactor")
    quota: Real = attribute("EffectiveQuota")
    used: Real = attribute("WeightedResourcesUsed")


class _AdFigures(NamedTuple):
    """What one ad says about one group of series. A value that it lacks is None."""

    kind: GroupKind
    name: str
    values: dict[str, float | None]
    schedd: str | None = None


def _figures_of(ad: StatusAd, name: str) -> Iterator[_AdFigures]:
    values: dict[str, float | None]
    duty = {"duty_percent": None if ad.duty_cycle is None else 100 * ad.duty_cycle}
    match (ad.my_type or "").lower():
        case "scheduler":
            values = {"idle": ad.total_idle, "held": ad.total_held, "running": ad.total_running}
            yield _AdFigures(kinds.QUEUE_SCHEDD, name, values, schedd=name)
            yield _AdFigures(kinds.DAEMON_SCHEDD, name, duty, schedd=name)
        case "submitter":
            values = {"idle": ad.idle, "held": ad.held, "running": ad.running}
            yield _AdFigures(kinds.QUEUE_SUBMITTER, name, values, schedd=ad.schedd)
        case "negotiator":
            values = duty | {"cycle_seconds": ad.cycle_seconds}
            yield _AdFigures(kinds.DAEMON_NEGOTIATOR, name, values)
        case "accounting" if ad.is_group:
            values = {"quota": ad.quota, "used": ad.used}
            yield _AdFigures(kinds.PRIORITY_GROUP, "none" if name == "<none>" else name, values)
        case "accounting":
            values = {"effective": ad.priority, "factor": ad.factor, "used": ad.used}
            yield _AdFigures(kinds.PRIORITY_USER, name, values)


def figures_in(answer: Answer[StatusAd], cycle: int, poll_id: str) -> list[Figures]:
    """The answer's Figures. Of ads with one name, as two negotiators send, the last counts."""
    by_identity = {}
    for ad in answer.ads:
        if not ad.name:
            continue
        for found in _figures_of(ad, ad.name):
            known = {name: value for name, value in found.values.items() if value is not None}
            if known:
                figures = Figures(
                    cycle=cycle,
                    poll_id=poll_id,
                    pool=answer.name,
                    schedd=found.schedd,
                    kind=found.kind.path,
                    name=found.name,
                    values=known,
                )
                by_identity[figures.identity()] = figures
    return list(by_identity.values())
