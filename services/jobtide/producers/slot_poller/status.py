"""What the collector knows of queues, shares and daemons. It costs the schedds nothing."""

from collections.abc import Iterator

from jobtide.events import Figures
from jobtide.sources.condor.ads import Ad, Flag, Real, Text, Whole, attribute
from jobtide.sources.condor.interface import Answer


class StatusAd(Ad):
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


def _groups(
    ad: StatusAd, name: str
) -> Iterator[tuple[str, str, str | None, dict[str, float | None]]]:
    """Kind, name, schedd and values."""
    duty = {"duty_percent": None if ad.duty_cycle is None else 100 * ad.duty_cycle}
    match (ad.my_type or "").lower():
        case "scheduler":
            yield (
                "queue.schedd",
                name,
                name,
                {"idle": ad.total_idle, "held": ad.total_held, "running": ad.total_running},
            )
            yield "daemon.schedd", name, name, duty
        case "submitter":
            yield (
                "queue.submitter",
                name,
                ad.schedd,
                {"idle": ad.idle, "held": ad.held, "running": ad.running},
            )
        case "negotiator":
            yield "daemon.negotiator", name, None, duty | {"cycle_seconds": ad.cycle_seconds}
        case "accounting" if ad.is_group:
            yield (
                "priority.group",
                "none" if name == "<none>" else name,
                None,
                {"quota": ad.quota, "used": ad.used},
            )
        case "accounting":
            yield (
                "priority.user",
                name,
                None,
                {"effective": ad.priority, "factor": ad.factor, "used": ad.used},
            )


def figures_in(answer: Answer[StatusAd], cycle: int, poll_id: str) -> list[Figures]:
    """Of ads with one name, as a pair of negotiators sends, the last counts."""
    figures = {}
    for ad in answer.ads:
        for kind, name, schedd, values in _groups(ad, ad.name) if ad.name else ():
            if known := {key: value for key, value in values.items() if value is not None}:
                figures[kind, name, schedd] = Figures(
                    cycle=cycle,
                    poll_id=poll_id,
                    pool=answer.name,
                    schedd=schedd,
                    kind=kind,
                    name=name,
                    values=known,
                )
    return list(figures.values())
