"""The events that pollers send, which are the input of the join."""

from collections.abc import Hashable
from sys import intern

from msgspec import Struct

from jobtide.events.base import Event

# A Source's kind and name. It is a plain tuple because one is made for every observation.
SourceKey = tuple[str, str]


class Observation(Event, kw_only=True):
    """One thing that a source reported in one poll.

    The processor counts a source's distinct observations, and compares the count with the one in
    the poll's PollEnd. It needs nothing of a subclass but what is declared here.
    """

    cycle: int
    poll_id: str

    def source(self) -> SourceKey:
        """The kind and name of the source under which the poll's PollEnd counts this event.

        The processor calls it once for each event that it reads. It must not raise.
        """
        raise NotImplementedError

    def identity(self) -> Hashable:
        """What tells this event from all others of its source and poll, whatever their class.

        The processor calls it once for each event that it reads, and takes two events with one
        identity for a repeated delivery. It must not raise.
        """
        raise NotImplementedError

    def intern_strings(self) -> None:
        """Replace the strings that many events repeat with one shared copy. No value changes.

        The processor calls it before it keeps an event. Only a class with many events needs it.
        """


class Slot(Observation, kw_only=True):
    """One slot ad, as the collector gave it in one poll."""

    site: str
    pool: str
    position: int
    superseded: bool = False
    name: str | None = None
    state: str | None = None
    activity: str | None = None
    healthy: bool | None = None
    partitionable: bool = False
    cpus: int | None = None
    job_id: str | None = None
    remote_owner: str | None = None
    accounting_group: str | None = None
    collector_host: str | None = None
    used_cores: float | None = None
    memory_bytes: int | None = None
    rss_bytes: int | None = None
    gpus: int | None = None
    used_gpus: float | None = None
    unreadable: tuple[str, ...] = ()
    backfill: bool = False
    published_epoch: int | None = None
    job_start_epoch: int | None = None
    activity_epoch: int | None = None

    def key(self) -> str:
        return self.job_id or self.name or ""

    def source(self) -> SourceKey:
        return "collector", self.pool

    def identity(self) -> Hashable:
        return self.position

    def intern_strings(self) -> None:
        self.poll_id = intern(self.poll_id)
        self.site = intern(self.site)
        self.pool = intern(self.pool)
        self.state = self.state and intern(self.state)
        self.activity = self.activity and intern(self.activity)
        self.remote_owner = self.remote_owner and intern(self.remote_owner)
        self.accounting_group = self.accounting_group and intern(self.accounting_group)
        self.collector_host = self.collector_host and intern(self.collector_host)


class Job(Observation, kw_only=True):
    """One running job, as its schedd gave it in one poll."""

    site: str
    pool: str
    schedd: str
    polled_epoch: int
    job_id: str
    status: int
    universe: int | None = None
    owner: str | None = None
    remote_host: str | None = None
    remote_pool: str | None = None
    acct_group: str | None = None
    accounting_group: str | None = None
    queue: str | None = None
    user_cpu_seconds: float | None = None
    system_cpu_seconds: float | None = None
    sampled_age_seconds: int | None = None
    first_start_epoch: int | None = None
    run_start_epoch: int | None = None
    server_epoch: int | None = None
    matched_cpus: int | None = None
    rss_bytes: int | None = None
    used_gpus: float | None = None
    unreadable: tuple[str, ...] = ()
    executing_epoch: int | None = None
    shadow_start_epoch: int | None = None
    ended_runs_seconds: float | None = None
    is_start_counted: bool = False
    docker: str | None = None
    slot_count: int | None = None
    checkpoint_number: int | None = None
    condor_version: str | None = None

    def key(self) -> str:
        return self.job_id

    def source(self) -> SourceKey:
        return "schedd", self.schedd

    def identity(self) -> Hashable:
        return self.job_id

    def intern_strings(self) -> None:
        self.poll_id = intern(self.poll_id)
        self.site = intern(self.site)
        self.pool = intern(self.pool)
        self.schedd = intern(self.schedd)
        self.owner = self.owner and intern(self.owner)
        self.remote_pool = self.remote_pool and intern(self.remote_pool)
        self.acct_group = self.acct_group and intern(self.acct_group)
        self.accounting_group = self.accounting_group and intern(self.accounting_group)
        self.queue = self.queue and intern(self.queue)


class Source(Struct, kw_only=True):
    """How one source, such as a collector or a schedd, answered one poll."""

    kind: str
    name: str
    site: str
    error: str | None = None
    seconds: float = 0.0
    ads: int = 0
    skipped: int = 0
    events: int = 0

    def key(self) -> SourceKey:
        return self.kind, self.name


class PollEnd(Event, kw_only=True):
    """The end of one poll in one partition."""

    cycle: int
    poll_id: str
    poller: str
    partitions: int
    sources: tuple[Source, ...] = ()

    def key(self) -> str:
        return self.poller


class Figures(Observation, kw_only=True):
    """The totals of one group of series: a queue, a user's share or a daemon."""

    pool: str
    schedd: str | None = None
    from_schedd: bool = False
    kind: str
    name: str
    values: dict[str, float]

    def key(self) -> str:
        return self.schedd or self.name

    def source(self) -> SourceKey:
        if self.from_schedd:
            return "schedd", self.schedd or ""
        return "status", self.pool

    def identity(self) -> Hashable:
        return self.kind, self.name, self.schedd
