"""Ads from real pools. No daemon, however stuck, delays the others beyond its deadline."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from jobtide.condor import Answer, Query, bindings
from jobtide.condor.ads import A
from jobtide.condor.bindings import ScheddAd
from jobtide.condor.deadlines import Outcome, call_each, preload
from jobtide.config import Pool, Settings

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
        preload(bindings.__name__, "jobtide.cli.main")

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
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

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        def call(schedd: ScheddAd, pool: Pool) -> Callable[[], bytes]:
            arguments = schedd, query.shape, query.constraint, pool.token_directory
            return partial(bindings.query_schedd, *arguments)

        return self._ask_each_schedd(query.shape, call)

    def _ask_each_schedd(
        self, shape: type[A], call: Callable[[ScheddAd, Pool], Callable[[], bytes]]
    ) -> Iterator[Answer[A]]:
        began = time.monotonic()
        lists = {answer.pool: answer for answer in self.ask_collectors(Query(ScheddAd), 0)}
        schedds: dict[str, tuple[ScheddAd, Pool]] = {}
        for pool in self._pools:
            yield Answer(
                "schedd_list", pool.label, pool, [], lists[pool].error, lists[pool].seconds
            )
            for schedd in lists[pool].ads:
                if schedd.name:
                    schedds.setdefault(schedd.name, (schedd, pool))
        names = sorted(schedds, key=self._failed.__contains__)
        self._failed &= {*names, *(address for pool in self._pools for address in pool.collectors)}
        budget = max(self._budget - (time.monotonic() - began), self._timeout)
        calls = [(name, call(*schedds[name])) for name in names]
        for name, outcome in call_each(calls, self._parallel, self._timeout, budget):
            self._remember(name, outcome)
            yield _answer("schedd", name, schedds[name][1], outcome, shape)

    def _remember(self, daemon: str, outcome: Outcome[bytes]) -> None:
        if outcome.error and outcome.seconds:
            self._failed.add(daemon)
        else:
            self._failed.discard(daemon)


def _answer(kind: str, name: str, pool: Pool, outcome: Outcome[bytes], shape: type[A]) -> Answer[A]:
    ads = msgspec.msgpack.decode(outcome.result, type=list[shape]) if outcome.result else []  # type: ignore[valid-type]
    return Answer(kind, name, pool, ads, outcome.error, outcome.seconds, int(time.time()))
