"""The figures of queues, shares and daemons, from ads that the collector already has."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jobtide.events import Figures, all_known
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import GroupKind
from jobtide.sources.condor.addresses import are_alike, endpoints_of
from jobtide.sources.condor.ads import Amount, Count, Epoch, Flag, Text, attribute
from jobtide.sources.condor.homes import DaemonAd
from jobtide.sources.condor.interface import Answer

_ROOT_GROUP = "<none>"
# A schedd sends its own ad and its submitters' together. One that is older by this was left out.
_LEFT_OUT_SECONDS = 10

_Values = dict[str, float | None]


class StatusAd(DaemonAd):
    """The attributes that are read from schedd, submitter, accounting and negotiator ads."""

    my_types = ("scheduler", "submitter", "accounting", "negotiator")

    heard_epoch: Epoch = attribute("LastHeardFrom")
    schedd: Text = attribute("ScheddName")
    # Empty, unless the submitter's ad was sent to a pool that its schedd flocks to.
    flock_target: Text = attribute("SubmitterTag")
    idle: Count = attribute("IdleJobs")
    held: Count = attribute("HeldJobs")
    running: Count = attribute("RunningJobs")
    total_idle: Count = attribute("TotalIdleJobs")
    total_held: Count = attribute("TotalHeldJobs")
    total_running: Count = attribute("TotalRunningJobs")
    total_flocked: Count = attribute("TotalFlockedJobs")
    unmaterialized: Count = attribute("JobsUnmaterialized")
    duty_cycle: Amount = attribute("RecentDaemonCoreDutyCycle")
    cycle_seconds: Amount = attribute("LastNegotiationCycleDuration0")
    negotiator: Text = attribute("NegotiatorName")
    accounts_epoch: Epoch = attribute("LastUpdate")
    is_group: Flag = attribute("IsAccountingGroup")
    priority: Amount = attribute("Priority")
    factor: Amount = attribute("PriorityFactor")
    quota: Amount = attribute("EffectiveQuota")
    subtree_quota: Amount = attribute("SubtreeQuota")
    used: Amount = attribute("WeightedResourcesUsed")


class _AdFigures(NamedTuple):
    """What one ad says about one group of series. A value that it lacks is None."""

    kind: GroupKind
    name: str
    values: _Values
    schedd: str | None = None


def figures_in(answer: Answer[StatusAd], cycle: int, poll_id: str) -> list[Figures]:
    """The answer's Figures. Of ads that are about the same thing, the last counts."""
    ads: defaultdict[str, list[StatusAd]] = defaultdict(list)
    for ad in answer.ads:
        if ad.name:
            ads[(ad.my_type or "").lower()].append(ad)
    by_identity = {}
    for found in (
        *_queues(ads["scheduler"], ads["submitter"], answer.visitors),
        *_negotiators(ads["negotiator"]),
        *_shares(ads["accounting"], {ad.name for ad in ads["negotiator"]}),
    ):
        if known := {name: value for name, value in found.values.items() if value is not None}:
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


def _queues(
    schedds: Sequence[StatusAd], submitters: Sequence[StatusAd], visitors: frozenset[str]
) -> Iterator[_AdFigures]:
    """A queue counts in its home pool, but a submitter's running jobs count where they run."""
    values: _Values
    for ad in schedds:
        if ad.name and ad.name not in visitors:
            values = {"idle": ad.total_idle, "held": ad.total_held, "running": ad.total_running}
            values["unmaterialized"] = ad.unmaterialized
            yield _AdFigures(kinds.QUEUE_SCHEDD, ad.name, values, schedd=ad.name)
            yield _AdFigures(kinds.DAEMON_SCHEDD, ad.name, _duty(ad), schedd=ad.name)
    schedd_named = {ad.name: ad for ad in schedds}
    for ad in submitters:
        schedd = schedd_named.get(ad.schedd)
        # Where all schedds share one FLOCK_TO, each also flocks to its own pool.
        home = endpoints_of(schedd.collector_host if schedd else None)
        if ad.flock_target and not are_alike(endpoints_of(ad.flock_target), home):
            values = {"running": _running_here(ad, schedd)}
        elif ad.schedd in visitors:
            # Its schedd reports to several pools as its own, and sends each the same counts.
            continue
        else:
            values = {"idle": ad.idle, "held": ad.held, "running": ad.running}
        yield _AdFigures(kinds.QUEUE_SUBMITTER, ad.name or "", values, schedd=ad.schedd)


def _running_here(submitter: StatusAd, schedd: StatusAd | None) -> int | None:
    """A flocking submitter's jobs in this pool. When the last ends, its ad just stays as it was."""
    if schedd is None:
        return submitter.running
    if schedd.total_flocked == 0:
        return 0
    age = (schedd.heard_epoch or 0) - (submitter.heard_epoch or 0)
    return None if age > _LEFT_OUT_SECONDS else submitter.running


def _negotiators(ads: Sequence[StatusAd]) -> Iterator[_AdFigures]:
    for ad in ads:
        values = _duty(ad) | {"cycle_seconds": ad.cycle_seconds}
        yield _AdFigures(kinds.DAEMON_NEGOTIATOR, ad.name or "", values)


def _duty(ad: StatusAd) -> _Values:
    return {"duty_percent": None if ad.duty_cycle is None else 100 * ad.duty_cycle}


def _shares(ads: Sequence[StatusAd], listed: set[str | None]) -> Iterator[_AdFigures]:
    """The figures of users and groups. `listed` has the negotiators that have an ad themselves.

    Each negotiator keeps its own accounts, which cannot be added up. Where several report one name,
    the first by name has it, and each other one has NAME@NEGOTIATOR.
    """
    by_negotiator: defaultdict[str, dict[str, StatusAd]] = defaultdict(dict)
    for ad in ads:
        by_negotiator[ad.negotiator or ""][ad.name or ""] = ad
    taken = set()
    for negotiator in sorted(by_negotiator, key=lambda name: (name not in listed, name)):
        for found in _accounts(by_negotiator[negotiator]):
            if (found.kind, found.name) not in taken:
                taken.add((found.kind, found.name))
                yield found
            elif negotiator in listed:
                yield found._replace(name=f"{found.name}@{negotiator}")


def _accounts(ads: dict[str, StatusAd]) -> Iterator[_AdFigures]:
    """One negotiator's users and groups. A group's ad has only the use by its own users."""
    used_beneath: defaultdict[str, list[float | None]] = defaultdict(list)
    for name, ad in ads.items():
        if ad.is_group:
            for group in _group_and_ancestors(name):
                used_beneath[group].append(ad.used)
    last_cycle = max((ad.accounts_epoch or 0 for ad in ads.values() if ad.is_group), default=0)
    values: _Values
    for name, ad in ads.items():
        if ad.is_group:
            used = all_known(used_beneath[name.lower()])
            values = {"quota": ad.quota, "subtree_quota": ad.subtree_quota, "used": used}
            yield _AdFigures(kinds.PRIORITY_GROUP, "none" if name == _ROOT_GROUP else name, values)
        # Each cycle sends all groups, but only the users that have jobs. The others' ads stay as
        # they were until they expire.
        elif ad.accounts_epoch is None or ad.accounts_epoch >= last_cycle:
            values = {"effective": ad.priority, "factor": ad.factor, "used": ad.used}
            yield _AdFigures(kinds.PRIORITY_USER, name, values)


def _group_and_ancestors(name: str) -> set[str]:
    """The names are in lower case, since HTCondor ignores the case of a group's name."""
    parts = name.lower().split(".")
    return {_ROOT_GROUP, *(".".join(parts[: depth + 1]) for depth in range(len(parts)))}
