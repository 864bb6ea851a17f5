"""Ads from real pools. No daemon, however stuck, delays the others beyond its deadline."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor import bindings
from jobtide.sources.condor.ads import A, Ad, unpack
from jobtide.sources.condor.bindings import ScheddAd
from jobtide.sources.condor.deadlines import Outcome, call_each, prepare
from jobtide.sources.condor.interface import Answer, HistoryRequest, Query

# Leaves time to publish before the next cycle.
_SHARE_OF_INTERVAL = 0.9


class LiveSource:
    def __init__(self, settings: Settings) -> None:
        self._pools = settings.pools
        self._parallel = settings.condor.parallel
        self._timeout = settings.query_timeout_seconds
        self._budget = max(_SHARE_OF_INTERVAL * settings.interval, 2 * self._timeout)
        # Daemons that failed last time are asked last, so that they cannot starve the rest.
        self._failed: set[str] = set()
        self._schedds: dict[str, tuple[ScheddAd, Pool]] = {}

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        prepare("jobtide.cli.main", *(shape.__module__ for shape in Ad.__subclasses__()))
        untried = {
            pool: sorted(pool.collectors, key=self._failed.__contains__) for pool in self._pools
        }
        errors: dict[Pool, list[str]] = {pool: [] for pool in self._pools}
        seconds = dict.fromkeys(self._pools, 0.0)
        while untried:
            calls = []
            for pool, addresses in untried.items():
                address = addresses.pop(0)
                arguments = address, query.shape, query.constraint, pool.token_directory
                calls.append(((pool, address), partial(bindings.query_collector, *arguments)))
            outcomes = call_each(calls, self._parallel, self._timeout, self._budget)
            for (pool, address), outcome in outcomes:
                self._remember(address, outcome)
                seconds[pool] += outcome.seconds
                if outcome.error:
                    errors[pool].append(f"{address}: {outcome.error}")
                    if untried[pool]:
                        continue
                    outcome.error = "; ".join(errors[pool])
                del untried[pool]
                outcome.seconds = seconds[pool]
                yield _answer("collector", pool.label, pool, outcome, query.shape)

    def find_schedds(self) -> tuple[list[Answer[Any]], list[str]]:
        answers = {answer.pool: answer for answer in self.ask_collectors(Query(ScheddAd), 0)}
        found: dict[str, tuple[ScheddAd, Pool]] = {}
        for pool in self._pools:
            for schedd in answers[pool].ads:
                if schedd.name:
                    found.setdefault(schedd.name, (schedd, pool))
        self._schedds |= found
        self._failed &= {*found, *(address for pool in self._pools for address in pool.collectors)}
        lists = [replace(answers[pool], kind="schedd_list", ads=[]) for pool in self._pools]
        return lists, sorted(found, key=self._failed.__contains__)

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        began = time.monotonic()
        lists, names = self.find_schedds()
        yield from lists
        calls = []
        for name in names:
            schedd, pool = self._schedds[name]
            arguments = schedd.location(), query.shape, query.constraint, query.unneeded
            calls.append((name, partial(bindings.query_schedd, *arguments, pool.token_directory)))
        budget = max(self._budget - (time.monotonic() - began), self._timeout)
        for name, outcome in call_each(calls, self._parallel, self._timeout, budget):
            self._remember(name, outcome)
            yield _answer("schedd", name, self._schedds[name][1], outcome, query.shape)

    def read_history(
        self, schedd: str, query: Query[A], request: HistoryRequest, timeout: float
    ) -> Answer[A]:
        ad, pool = self._schedds[schedd]
        arguments = ad.location(), query.shape, query.aliases, request, pool.token_directory
        call = partial(bindings.query_history, *arguments)
        ((_, outcome),) = call_each([(schedd, call)], 1, timeout, 2 * timeout)
        return _answer("schedd", schedd, pool, outcome, query.shape)

    def _remember(self, daemon: str, outcome: Outcome[list[bytes]]) -> None:
        if outcome.error and outcome.seconds:
            self._failed.add(daemon)
        else:
            self._failed.discard(daemon)


def _answer(
    kind: str, name: str, pool: Pool, outcome: Outcome[list[bytes]], shape: type[A]
) -> Answer[A]:
    ads = [ad for batch in outcome.result or () for ad in unpack(batch, shape)]
    return Answer(kind, name, pool, ads, outcome.error, outcome.seconds, int(time.time()))
