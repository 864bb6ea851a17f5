"""What the reporter remembers of one job event log between its batches and its restarts."""

from typing import TypeVar

from msgspec import Struct, field

from jobtide.events.lifecycle_builders import JobIdentity

Value = TypeVar("Value")

_MAX_RECENT = 2000


class LoggedJob(Struct, omit_defaults=True):
    """What a log has said about one job so far. A stored format: only add fields, with defaults."""

    identity: JobIdentity = field(name="who")
    # DAGMan's own job describes its task, but is not one of the task's jobs.
    is_dagman: bool = field(default=False, name="is_manager")
    state: str | None = None
    sequence: int = 0
    attempt: int = 0
    node: str | None = None
    # These two are JobStatus's fields of the same names.
    sequence_epoch: float | None = None
    after_cluster: int | None = None
    # The manager of a sub-DAG is also a node of the DAG around it.
    parent_node: JobIdentity | None = None


class Factory(Struct, omit_defaults=True):
    """A cluster that makes its jobs late. A stored format: only add fields, with defaults."""

    # That of its first job, because only a job's events have what names the task.
    identity: JobIdentity | None = None
    sequence: int = 0


class LogState(Struct):
    """The interpreter's state for one log. A stored format: only add fields, with defaults."""

    # Jobs by CLUSTER.PROC.
    queued_jobs: dict[str, LoggedJob] = field(default_factory=dict, name="jobs")
    # The jobs that ended most recently are kept, because a POST script's result comes later.
    ended_jobs: dict[str, LoggedJob] = field(default_factory=dict, name="ended")
    # The most recent tasks whose TaskMeta was sent. The dict serves as an ordered set.
    described_tasks: dict[str, bool] = field(default_factory=dict, name="tasks")
    submit_host: str | None = None
    # The time of the last entry, which tells the two passes through a repeated hour apart.
    last_epoch: float = 0
    # The open factories, by cluster.
    factories: dict[str, Factory] = field(default_factory=dict)
    # The cluster that each recent DAG submitted last, by task.
    last_clusters: dict[str, int] = field(default_factory=dict)


def keep_recent(recent: dict[str, Value], key: str, value: Value) -> None:
    """Store the item as the newest, and drop the oldest if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MAX_RECENT:
        del recent[next(iter(recent))]
