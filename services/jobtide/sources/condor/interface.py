"""The interfaces through which ads are read from a pool, from files or from the simulator."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

from jobtide.events import Source
from jobtide.runtime.settings import Pool
from jobtide.sources.condor.ads import A


@dataclass(frozen=True)
class Query(Generic[A]):
    """Which ads to ask for. The fields of `ad_class` are the projection."""

    ad_class: type[A]
    # One condition in two forms: a ClassAd expression for daemons, and a test for other sources.
    constraint: str = "true"
    matches: Callable[[A], bool] = lambda ad: True
    # The names that a site uses for some of the attributes.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Attributes to leave out of a schedd's projection. Each costs it time for every job.
    unneeded: tuple[str, ...] = ()
    # Whether a schedd also sends the cluster ads that meet the constraint.
    with_clusters: bool = False
    # In a poll's second query to the collectors, the labels of the pools that answered its first.
    # A source need not ask the others.
    pools: frozenset[str] | None = None


@dataclass
class Answer(Generic[A]):
    """One daemon's reply to a query: its ads, or an error."""

    kind: str  # collector, schedd, or schedd_list for a collector asked for its schedds
    name: str
    # For a schedd it is the home pool, which may be one that is not polled.
    pool: Pool
    ads: list[A] = field(default_factory=list)
    error: str | None = None
    seconds: float = 0
    # When it answered. None for ads that have no time of their own.
    epoch: int | None = None
    # Entries that were not ads at all.
    skipped: int = 0
    # Of the schedds whose ads are in a collector's answer, those whose home is another pool.
    visitors: frozenset[str] = frozenset()
    # The configured pool for each LastRemotePool in a schedd's history that names one.
    remote_pools: Mapping[str, Pool] = field(default_factory=dict)

    def pool_of_run(self, remote_pool: str | None) -> Pool:
        """The configured pool in which a job of this schedd last ran, else the home pool."""
        return self.remote_pools.get(remote_pool or "", self.pool)

    def status(self, skipped: int = 0) -> Source:
        """This answer's entry in a PollEnd. `skipped` counts the ads that the caller dropped."""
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
    """A source of the current ads of one or more pools.

    A daemon's failure comes as an Answer with an error. The only exception that is raised is
    InputError, for a file that is bad when it is first read. Iterating blocks, but no longer than
    the queries' deadlines.
    `cycle` is the Unix time of the poll's cycle, which the simulator takes as the present.
    """

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """Yield one answer for each pool. The slot poller calls it in each poll, slots first."""

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """Yield a `schedd_list` answer for each pool, then one answer for each schedd.

        The job poller calls it in each poll. A schedd that several pools list is asked once, and
        its answer has its home pool.
        """


@dataclass(frozen=True)
class HistoryRequest:
    """How far back to read a schedd's history, which comes newest first."""

    # Stop before this job.
    stop_at_job: str | None = None
    # Without `stop_at_job`, stop before a job that ended before this Unix time.
    stop_at_epoch: int = 0
    # The start of a backfill, or 0. If no job that was read ended before it, the answer gains
    # two ads, where they exist, that show that the history is complete nonetheless: the newest job
    # that did end before it, and job 1.0 if it is still in the queue (with only its ClusterId).
    backfill_epoch: int = 0


class HistorySource(Protocol):
    """A source of schedds' histories. A failure comes as an Answer with an error, not raised."""

    def find_schedds(self) -> tuple[list[Answer[Any]], list[str]]:
        """Return each pool's `schedd_list` answer, and the schedds' names.

        It is called before each round of reads, and blocks until the collectors answer or time out.
        """

    def read_history(
        self, schedd: str, query: Query[A], request: HistoryRequest, timeout: float
    ) -> Answer[A]:
        """Read the history of a schedd that `find_schedds` named, newest job first.

        It blocks until it has a turn, and then for up to `timeout` seconds. Call it in a thread
        for each schedd: the source limits how many work at once, and a hung one holds no turn.
        """
