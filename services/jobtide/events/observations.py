"""What the pollers saw: the input of the join."""

from msgspec import Struct

from jobtide.events.base import Event


class Slot(Event, kw_only=True):
    """One slot ad, as the collector gave it in one poll."""

    cycle: int
    poll_id: str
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

    def key(self) -> str:
        return self.job_id or self.name or ""


class Job(Event, kw_only=True):
    """One running job, as its schedd gave it in one poll."""

    cycle: int
    poll_id: str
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

    def key(self) -> str:
        return self.job_id


class Source(Struct, kw_only=True):
    """How one collector or schedd answered one poll."""

    kind: str
    name: str
    site: str
    error: str | None = None
    seconds: float = 0.0
    ads: int = 0
    skipped: int = 0
    events: int = 0


class PollEnd(Event, kw_only=True):
    """The end of one poll in one partition."""

    cycle: int
    poll_id: str
    poller: str
    partitions: int
    sources: tuple[Source, ...] = ()

    def key(self) -> str:
        return self.poller


class Figures(Event, kw_only=True):
    """A few figures of a queue, a user's share or a daemon, on their way to the metrics."""

    cycle: int
    poll_id: str
    pool: str
    schedd: str | None = None
    from_schedd: bool = False
    kind: str
    name: str
    values: dict[str, float]

    def key(self) -> str:
        return self.schedd or self.name
