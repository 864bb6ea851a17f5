"""The rules that give each schedd one home pool, and each run the pool in which it took place.

A schedd is listed by its own collectors and by every collector that it flocks to. Its ad's
CollectorHost names its own, but not always as the settings do. See docs/pools.md.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from jobtide.runtime.settings import Pool
from jobtide.sources.condor.addresses import (
    Endpoint,
    Endpoints,
    are_alike,
    endpoints_of,
    seen_from,
    split_list,
    with_ip_addresses,
)
from jobtide.sources.condor.ads import Ad, Text, Whole, attribute

# The site of a home pool that is not configured, and its name where no ad has that.
UNKNOWN = "unknown"


class DaemonAd(Ad):
    """The attributes of a daemon's ad that say where it is, and which pool it belongs to."""

    name: Text = attribute("Name")
    address: Text = attribute("MyAddress")
    collector_host: Text = attribute("CollectorHost")

    def is_a(self, my_type: str) -> bool:
        return (self.my_type or "").lower() == my_type


class SurveyAd(DaemonAd):
    """The ads of a survey, which shows what a pool is called and whose home it is."""

    my_types = ("scheduler", "submitter", "collector", "machine", "slot")

    machine: Text = attribute("Machine")
    jobs: Whole = attribute("TotalJobAds")
    schedd: Text = attribute("ScheddName")
    # Empty in the schedd's home pool. Elsewhere it is that pool's entry in FLOCK_TO.
    flock_target: Text = attribute("SubmitterTag")
    slot_collector_host: Text = attribute("COLLECTOR_HOST_STRING")


@dataclass
class _PoolFacts:
    """What the surveys of one pool have shown."""

    # Its collectors' own addresses, and those under which schedds flock to it.
    own: Endpoints = frozenset()
    # The collectors that its slots report to.
    of_slots: Endpoints = frozenset()
    # The collectors of the schedds that have sent it submitter ads as to their home.
    of_members: set[Endpoints] = field(default_factory=set)
    # The same for schedds that flock to it, and for those that have jobs but sent it no such ad.
    of_flockers: set[Endpoints] = field(default_factory=set)
    of_absentees: set[Endpoints] = field(default_factory=set)


class Homes:
    """Tells which pool an address or a schedd belongs to, from the settings and from surveys.

    What a survey has shown is kept, so that no answer changes when a collector stops or a queue
    empties. No answer depends on the order of the pools.
    """

    def __init__(self, pools: Sequence[Pool], other_pools: Sequence[Pool] = ()) -> None:
        """`other_pools` are configured, but are not polled."""
        self._polled = sorted(pools, key=lambda pool: pool.label)
        self._others = sorted(other_pools, key=lambda pool: pool.label)
        self._facts = {pool: _PoolFacts() for pool in (*pools, *other_pools)}
        # The IP addresses of host names. The owner of this object looks them up.
        self.resolved: dict[str, list[str]] = {}

    def learn(self, pool: Pool, survey: Iterable[SurveyAd]) -> None:
        """Take in the ads that one pool's collector gave."""
        facts = self._facts[pool]
        schedds: list[SurveyAd] = []
        members, flockers, slot_hosts = set(), set(), set()
        for ad in survey:
            if ad.is_a("scheduler"):
                schedds.append(ad)
            elif ad.is_a("collector"):
                own = endpoints_of(ad.address)
                facts.own |= own | {e._replace(host=ad.machine.lower()) for e in own if ad.machine}
            elif ad.flock_target:
                flockers.add(ad.schedd)
                facts.own |= endpoints_of(ad.flock_target)
            elif ad.is_a("submitter"):
                members.add(ad.schedd)
            else:
                slot_hosts.add(ad.slot_collector_host)
        facts.of_slots = facts.of_slots.union(*map(endpoints_of, slot_hosts))
        for ad in schedds:
            if ad.name in members:
                facts.of_members.add(_collectors_of(ad))
            elif ad.name in flockers:
                facts.of_flockers.add(_collectors_of(ad))
            elif ad.jobs and members:
                facts.of_absentees.add(_collectors_of(ad))

    def learn_of_runs(self, schedd: DaemonAd, remote_pools: Iterable[Pool]) -> None:
        """Take in the pools that a schedd's history shows it to have flocked to."""
        for pool in remote_pools:
            self._facts[pool].of_flockers.add(_collectors_of(schedd))

    def is_plain(self, addresses: str | None, daemon_address: str | None = None) -> bool:
        """Whether the list is empty or starts as the settings spell a pool, and needs no survey."""
        entries = split_list(addresses)
        if not entries:
            return True
        first = seen_from(endpoints_of(entries[0]), daemon_address)
        return any(first & _configured(pool) for pool in self._polled)

    def host_names(self, addresses: Iterable[str | None]) -> set[str]:
        """The names in these addresses and in the settings, whose IP addresses would help."""
        lists = (*map(endpoints_of, addresses), *map(_configured, self._facts))
        return {each.host for endpoints in lists for each in endpoints if each.has_name}

    def pool_at(self, addresses: str | None, daemon_address: str | None = None) -> Pool | None:
        """The configured pool of the first entry in a list of collectors that has one."""
        candidates = [*self._polled, *filter(self._is_distinct, self._others)]
        for entry in split_list(addresses):
            written = seen_from(endpoints_of(entry), daemon_address)
            resolved = with_ip_addresses(written, self.resolved)
            exact = [pool for pool in candidates if written & _configured(pool)]
            if found := exact or [pool for pool in candidates if resolved & self._names(pool)]:
                return found[0]
            alike = [pool for pool in candidates if are_alike(resolved, self._names(pool))]
            # A short name that fits two pools says nothing.
            if len(alike) == 1:
                return alike[0]
        return None

    def is_name_of(self, pool: Pool, address: str) -> bool:
        """Whether the address is the pool's, or the only one that its slots report to."""
        named = self.pool_at(address)
        if named is None:
            return endpoints_of(address) == self._facts[pool].of_slots
        return named == pool

    def home_of(self, schedd: DaemonAd, listed_by: Iterable[Pool]) -> Pool:
        """The home of a schedd that some pools list. One that is not configured is made up."""
        listing = sorted(listed_by, key=lambda pool: pool.label)
        collectors = _collectors_of(schedd)
        if not collectors:
            return listing[0]
        named = self.pool_at(schedd.collector_host, schedd.address)
        if named and collectors & self._names(named):
            return named
        # A short name may be that of a collector in another domain.
        if named and not self._only_flocks_to(named, collectors):
            return named
        for pool in self._polled:
            if collectors in self._facts[pool].of_members:
                return pool
        possible = [pool for pool in self._polled if not self._only_flocks_to(pool, collectors)]
        for pool in possible:
            if collectors & self._facts[pool].of_slots and pool in listing:
                return pool
        for pool in possible:
            if pool in listing and not self._is_elsewhere(collectors, pool):
                return pool
        return unconfigured_pool(split_list(schedd.collector_host)[0])

    def _names(self, pool: Pool) -> Endpoints:
        return with_ip_addresses(_configured(pool) | self._facts[pool].own, self.resolved)

    def _is_distinct(self, other: Pool) -> bool:
        """Whether a pool that is not polled is more than another spelling of one that is."""
        return not any(self._names(other) & self._names(pool) for pool in self._polled)

    def _only_flocks_to(self, pool: Pool, collectors: Endpoints) -> bool:
        facts = self._facts[pool]
        return collectors in facts.of_flockers and collectors not in facts.of_members

    def _is_elsewhere(self, collectors: Endpoints, pool: Pool) -> bool:
        """Whether collectors that match no name of the pool can be told to be another pool's."""
        facts = self._facts[pool]
        if collectors in facts.of_absentees:
            return True
        # The pool may be behind a tunnel or an alias, so only what its own daemons call it counts.
        usual = facts.of_slots.union(*facts.of_members)
        ours, theirs = (with_ip_addresses(each, self.resolved) for each in (usual, collectors))
        if are_alike(ours, theirs):
            return False
        return any(_are_comparable(one, other) for one in ours for other in theirs)


def visitors_in(
    schedds: Mapping[Pool, Sequence[DaemonAd]], homes: Homes
) -> dict[Pool, frozenset[str]]:
    """For each pool, the names of the schedds that it lists and that have another home."""
    listed_by: dict[tuple[str | None, str | None], list[Pool]] = {}
    for pool, ads in schedds.items():
        for ad in ads:
            listed_by.setdefault((ad.name, ad.collector_host), []).append(pool)
    return {
        pool: frozenset(
            ad.name
            for ad in ads
            if ad.name and homes.home_of(ad, listed_by[ad.name, ad.collector_host]) != pool
        )
        for pool, ads in schedds.items()
    }


def unconfigured_pool(name: str) -> Pool:
    """A stand-in for a home pool that the settings lack. No series is written for it."""
    return Pool(collector=name, site=UNKNOWN)


def _configured(pool: Pool) -> Endpoints:
    return endpoints_of(",".join(pool.collectors))


def _collectors_of(schedd: DaemonAd) -> Endpoints:
    return seen_from(endpoints_of(schedd.collector_host), schedd.address)


def _are_comparable(one: Endpoint, other: Endpoint) -> bool:
    """Whether both hosts are IP addresses or both are full names, so that a difference counts."""
    if one.has_name and other.has_name:
        return "." in one.host and "." in other.host
    return one.has_name == other.has_name and one.is_loopback == other.is_loopback
