"""Reading ads from the daemons of real pools."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor import bindings
from jobtide.sources.condor.ads import A, Ad, unpack
from jobtide.sources.condor.bindings import ScheddAd
from jobtide.sources.condor.deadlines import CallOutcome, call_each, preload
from jobtide.sources.condor.homes import DaemonAd, Homes, SurveyAd, visitors_in
from jobtide.sources.condor.interface import Answer, HistoryRequest, Query
from jobtide.sources.condor.name_lookup import look_up

# Leaves time to publish before the next cycle.
_SHARE_OF_INTERVAL = 0.9
# One slot of each machine tells what the machine calls its pool.
_SURVEY = Query(SurveyAd, "isUndefined(SlotID) || SlotID == 1 && DynamicSlot =!= true")
# How long a survey, or the lookup of a host name, is not repeated.
_SURVEY_SECONDS = 600
_LOOKUP_SECONDS = 5


class _Schedd(NamedTuple):
    """A schedd that was found, and how to ask it."""

    ad: ScheddAd
    listed_by: list[Pool]
    home: Pool
    token_pool: Pool


class LiveSource:
    """The AdSource and HistorySource of the configured pools.

    Each query runs in a child process with a deadline, so a daemon that hangs cannot delay the
    others beyond it. A pool's collectors are tried in turn until one answers.
    """

    def __init__(self, settings: Settings) -> None:
        self._pools = settings.pools
        self._parallel = settings.condor.parallel
        self._timeout = settings.query_timeout_seconds
        self._lookup_seconds = min(self._timeout, _LOOKUP_SECONDS)
        self._budget = max(_SHARE_OF_INTERVAL * settings.interval, 2 * self._timeout)
        # Daemons that failed last time are asked last, so that they cannot starve the rest.
        self._failed: set[str] = set()
        self._schedds: dict[str, _Schedd] = {}
        self._homes = Homes(settings.pools, settings.other_pools)
        # Histories are read in threads, which share `_homes` and the next two.
        self._homes_lock = threading.Lock()
        # When each pool was last surveyed for each CollectorHost, and each host name looked up.
        self._surveyed: dict[tuple[Pool, str | None], float] = {}
        self._looked_up: dict[str, float] = {}

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        answers = self._ask_pools(self._pools, query)
        if not issubclass(query.ad_class, DaemonAd):
            yield from answers
            return
        listings = list(answers)
        schedds = {each.pool: _schedds_in(each) for each in listings}
        self._survey(schedds)
        with self._homes_lock:
            visitors = visitors_in(schedds, self._homes)
        for answer in listings:
            yield replace(answer, visitors=visitors[answer.pool])

    def _ask_pools(self, pools: Sequence[Pool], query: Query[A]) -> Iterator[Answer[A]]:
        preload("jobtide.cli.main", *_modules_with(Ad))
        untried = {pool: sorted(pool.collectors, key=self._failed.__contains__) for pool in pools}
        errors: dict[Pool, list[str]] = {pool: [] for pool in pools}
        seconds = dict.fromkeys(pools, 0.0)
        while untried:
            calls = []
            for pool, addresses in untried.items():
                address = addresses.pop(0)
                arguments = address, query.ad_class, query.constraint, pool.token_directory
                calls.append(((pool, address), partial(bindings.query_collector, *arguments)))
            outcomes = call_each(calls, self._parallel, self._timeout, self._budget)
            for (pool, address), outcome in outcomes:
                self._record_outcome(address, outcome)
                seconds[pool] += outcome.seconds
                if outcome.error:
                    errors[pool].append(f"{address}: {outcome.error}")
                    if untried[pool]:
                        continue
                    outcome.error = "; ".join(errors[pool])
                del untried[pool]
                outcome.seconds = seconds[pool]
                yield _answer("collector", pool.label, pool, outcome, query.ad_class)

    def _survey(self, schedds: dict[Pool, list[DaemonAd]]) -> None:
        """Learn more of the pools that list a schedd whose CollectorHost is not in the settings."""
        doubts = {
            (pool, ad.collector_host)
            for pool, ads in schedds.items()
            for ad in ads
            if not self._homes.is_plain(ad.collector_host, ad.address)
        }
        now = time.monotonic()
        self._surveyed = {k: at for k, at in self._surveyed.items() if now - at < _SURVEY_SECONDS}
        if not (due := {pool for pool, _ in doubts - self._surveyed.keys()}):
            return
        for answer in self._ask_pools(list(due), _SURVEY):
            if not answer.error:
                self._surveyed |= {doubt: now for doubt in doubts if doubt[0] == answer.pool}
                with self._homes_lock:
                    self._homes.learn(answer.pool, answer.ads)
        self._look_up({host for _, host in doubts})

    def _look_up(self, addresses: set[str | None]) -> None:
        """Find the IP addresses that help to tell which pools these addresses are of."""
        with self._homes_lock:
            now = time.monotonic()
            self._looked_up = {
                name: at for name, at in self._looked_up.items() if now - at < _SURVEY_SECONDS
            }
            if names := self._homes.host_names(addresses) - self._looked_up.keys():
                self._looked_up |= dict.fromkeys(names, now)
                self._homes.resolved |= look_up(names, self._parallel, self._lookup_seconds)

    def find_schedds(self) -> tuple[list[Answer[Any]], list[str]]:
        answers = {answer.pool: answer for answer in self.ask_collectors(Query(ScheddAd), 0)}
        listings: defaultdict[str, dict[Pool, ScheddAd]] = defaultdict(dict)
        for pool in sorted(self._pools, key=lambda pool: pool.label):
            for ad in answers[pool].ads:
                if ad.name:
                    listings[ad.name][pool] = ad
        found = {}
        for name, ads in listings.items():
            # Its home pool has its newest address.
            asked = next((p for p in ads if name not in answers[p].visitors), next(iter(ads)))
            with self._homes_lock:
                home = self._homes.home_of(ads[asked], ads)
            found[name] = _Schedd(ads[asked], [*ads], home, home if home.token_directory else asked)
        self._schedds |= found
        collectors = {address for pool in self._pools for address in pool.collectors}
        # Forget the failures of schedds that are no longer listed.
        self._failed &= {*found, *collectors}
        list_answers = [replace(answers[pool], kind="schedd_list", ads=[]) for pool in self._pools]
        return list_answers, sorted(found, key=self._failed.__contains__)

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        start = time.monotonic()
        list_answers, names = self.find_schedds()
        yield from list_answers
        calls = []
        for name in names:
            ad, tokens = self._schedds[name].ad, self.token_pool(name).token_directory
            arguments = query.ad_class, query.constraint, query.unneeded, query.with_clusters
            calls.append((name, partial(bindings.query_schedd, ad.location(), *arguments, tokens)))
        budget = max(self._budget - (time.monotonic() - start), self._timeout)
        for name, outcome in call_each(calls, self._parallel, self._timeout, budget):
            self._record_outcome(name, outcome)
            yield _answer("schedd", name, self._schedds[name].home, outcome, query.ad_class)

    def read_history(
        self, schedd: str, query: Query[A], request: HistoryRequest, timeout: float
    ) -> Answer[A]:
        ad, listed_by, home, token_pool = self._schedds[schedd]
        arguments = (
            ad.location(),
            query.ad_class,
            query.aliases,
            request,
            token_pool.token_directory,
        )
        call = partial(bindings.query_history, *arguments)
        ((_, outcome),) = call_each([(schedd, call)], 1, timeout, 2 * timeout)
        answer = _answer("schedd", schedd, home, outcome, query.ad_class)
        remote = {getattr(job, "last_remote_pool", None) for job in answer.ads}
        if doubts := {each for each in remote if not self._homes.is_plain(each, ad.address)}:
            self._look_up(doubts)
        with self._homes_lock:
            pools = {each: self._homes.pool_at(each, ad.address) for each in remote if each}
            answer.remote_pools = {address: pool for address, pool in pools.items() if pool}
            self._homes.learn_of_runs(ad, answer.remote_pools.values())
            answer.pool = self._homes.home_of(ad, listed_by)
        return answer

    def token_pool(self, schedd: str) -> Pool:
        """The pool whose tokens are shown to a schedd that `find_schedds` named."""
        return self._schedds[schedd].token_pool

    def _record_outcome(self, daemon: str, outcome: CallOutcome[list[bytes]]) -> None:
        was_asked = outcome.seconds != 0
        if outcome.error and was_asked:
            self._failed.add(daemon)
        else:
            self._failed.discard(daemon)


def _schedds_in(answer: Answer[Any]) -> list[DaemonAd]:
    return [ad for ad in answer.ads if ad.is_a("scheduler")]


def _modules_with(ad_class: type[Ad]) -> Iterator[str]:
    """The modules that define the subclasses of a class of ads."""
    for subclass in ad_class.__subclasses__():
        yield subclass.__module__
        yield from _modules_with(subclass)


def _answer(
    kind: str, name: str, pool: Pool, outcome: CallOutcome[list[bytes]], ad_class: type[A]
) -> Answer[A]:
    ads = [ad for batch in outcome.result or () for ad in unpack(batch, ad_class)]
    return Answer(kind, name, pool, ads, outcome.error, outcome.seconds, int(time.time()))
