"""Reading ads from the daemons of real pools."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor import bindings
from jobtide.sources.condor.ads import A, Ad, unpack
from jobtide.sources.condor.bindings import ScheddAd
from jobtide.sources.condor.deadlines import CallOutcome, call_each, preload
from jobtide.sources.condor.interface import Answer, HistoryRequest, Query

# Leaves time to publish before the next cycle.
_SHARE_OF_INTERVAL = 0.9


class LiveSource:
    """The AdSource and HistorySource of the configured pools.

    Each query runs in a child process with a deadline, so a daemon that hangs cannot delay the
    others beyond it. A pool's collectors are tried in turn until one answers.
    """

    def __init__(self, settings: Settings) -> None:
        self._pools = settings.pools
        self._parallel = settings.condor.parallel
        self._timeout = settings.query_timeout_seconds
        self._budget = max(_SHARE_OF_INTERVAL * settings.interval, 2 * self._timeout)
        # Daemons that failed last time are asked last, so that they cannot starve the rest.
        self._failed: set[str] = set()
        self._schedds: dict[str, tuple[ScheddAd, Pool]] = {}

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        preload("jobtide.cli.main", *(ad_class.__module__ for ad_class in Ad.__subclasses__()))
        untried = {
            pool: sorted(pool.collectors, key=self._failed.__contains__) for pool in self._pools
        }
        errors: dict[Pool, list[str]] = {pool: [] for pool in self._pools}
        seconds = dict.fromkeys(self._pools, 0.0)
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

    def find_schedds(self) -> tuple[list[Answer[Any]], list[str]]:
        answers = {answer.pool: answer for answer in self.ask_collectors(Query(ScheddAd), 0)}
        found: dict[str, tuple[ScheddAd, Pool]] = {}
        for pool in self._pools:
            for schedd in answers[pool].ads:
                if schedd.name:
                    found.setdefault(schedd.name, (schedd, pool))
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
            schedd, pool = self._schedds[name]
            arguments = schedd.location(), query.ad_class, query.constraint, query.unneeded
            calls.append((name, partial(bindings.query_schedd, *arguments, pool.token_directory)))
        budget = max(self._budget - (time.monotonic() - start), self._timeout)
        for name, outcome in call_each(calls, self._parallel, self._timeout, budget):
            self._record_outcome(name, outcome)
            yield _answer("schedd", name, self._schedds[name][1], outcome, query.ad_class)

    def read_history(
        self, schedd: str, query: Query[A], request: HistoryRequest, timeout: float
    ) -> Answer[A]:
        ad, pool = self._schedds[schedd]
        arguments = ad.location(), query.ad_class, query.aliases, request, pool.token_directory
        call = partial(bindings.query_history, *arguments)
        ((_, outcome),) = call_each([(schedd, call)], 1, timeout, 2 * timeout)
        return _answer("schedd", schedd, pool, outcome, query.ad_class)

    def _record_outcome(self, daemon: str, outcome: CallOutcome[list[bytes]]) -> None:
        was_asked = outcome.seconds != 0
        if outcome.error and was_asked:
            self._failed.add(daemon)
        else:
            self._failed.discard(daemon)


def _answer(
    kind: str, name: str, pool: Pool, outcome: CallOutcome[list[bytes]], ad_class: type[A]
) -> Answer[A]:
    ads = [ad for batch in outcome.result or () for ad in unpack(batch, ad_class)]
    return Answer(kind, name, pool, ads, outcome.error, outcome.seconds, int(time.time()))
