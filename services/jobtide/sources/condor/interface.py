"""Ads from a pool, from files or from the simulator, behind one interface."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

from jobtide.events import Source
from jobtide.runtime.settings import Pool
from jobtide.sources.condor.ads import A


@dataclass(frozen=True)
class Query(Generic[A]):
    """Which ads to ask for. The fields of `shape` are the projection."""

    shape: type[A]
    # The same condition twice: for a daemon, and for ads that come from elsewhere.
    constraint: str = "true"
    matches: Callable[[A], bool] = lambda ad: True
    # The names that a site uses for some of the shape's attributes.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Attributes of the shape that a schedd need not send: each costs it time for every job.
    unneeded: tuple[str, ...] = ()


@dataclass
class Answer(Generic[A]):
    """What one daemon said, or why it said nothing."""

    kind: str  # collector, schedd, or schedd_list for a collector asked for its schedds
    name: str
    pool: Pool
    ads: list[A] = field(default_factory=list)
    error: str | None = None
    seconds: float = 0
    # When it answered. None for ads that have no time of their own.
    epoch: int | None = None
    # Entries that were not ads at all.
    skipped: int = 0

    def status(self, skipped: int = 0) -> Source:
        """The answer as the processor hears of it; `skipped` more ads were of no use."""
        return Source(
            kind=self.kind,
            name=self.name,
            site=self.pool.site,
            error=self.error,
            seconds=self.seconds,
            ads=len(self.ads),
            skipped=self.skipped + skipped,
        )


class AdSource(Protocol):
    """A daemon's failure comes as an Answer. Only a bad file raises: InputError."""

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """One answer for each pool."""

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """One answer for each schedd, however many pools list it, and for each list."""


@dataclass(frozen=True)
class HistoryRequest:
    """How far back to read a schedd's history, which comes newest first."""

    # Stop before this job.
    stop_at_job: str | None = None
    # Stop before a job that ended before this Unix time.
    stop_at_epoch: int = 0
    # If no job read ended before this Unix time, add the newest that did, if there is one; and an
    # ad with nothing but ClusterId if the schedd's very first job is still in its queue.
    witness_epoch: int = 0


class HistorySource(Protocol):
    def find_schedds(self) -> tuple[list[Answer[Any]], list[str]]:
        """How each pool's collector answered, and the schedds' names."""

    def read_history(
        self, schedd: str, query: Query[A], request: HistoryRequest, timeout: float
    ) -> Answer[A]:
        """Several threads may call this at once."""
