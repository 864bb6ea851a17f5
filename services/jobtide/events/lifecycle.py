"""A task's jobs from submit to exit, told from both ends."""

from jobtide.events.base import Event
from jobtide.events.field_types import (
    Code,
    Count,
    Epoch,
    LongText,
    Seconds,
    Text,
    Texts,
    TotalBytes,
)


class JobStatus(Event, kw_only=True):
    """A job changed its state."""

    id: Text
    task_id: Text
    job: Text
    reporter: Text
    epoch: Epoch
    state: Text
    job_id: Text
    sequence: Count = 0
    attempt: Count | None = None
    backend: Text
    owner: Text | None = None
    site: Text | None = None
    compute_element: Text | None = None
    node: Text | None = None
    exit_code: Code | None = None
    signal: Code | None = None
    reason: Text | None = None
    backend_code: Code | None = None
    backend_reason: Text | None = None
    sequence_epoch: Epoch | None = None
    after_cluster: Count | None = None
    step: Text | None = None
    rank: Count | None = None
    ranks: Count | None = None

    def key(self) -> str:
        return self.task_id


class TaskMeta(Event, kw_only=True):
    """What a task is, or the state of the DAGMan job or factory that makes its jobs."""

    id: Text
    task_id: Text
    reporter: Text
    epoch: Epoch
    owner: Text | None = None
    jobs: Count | None = None
    application: Text | None = None
    application_version: Text | None = None
    task_type: Text | None = None
    tool: Text | None = None
    submit_host: Text | None = None
    input_data_sets: Texts = ()
    output_data_sets: Texts = ()
    output_storage: Text | None = None
    target: Text | None = None
    link: LongText | None = None
    task_state: Text | None = None
    cluster: Count | None = None
    sequence: Count | None = None

    def key(self) -> str:
        return self.task_id


class JobMeta(Event, kw_only=True):
    """What a job is."""

    id: Text
    task_id: Text
    job: Text
    reporter: Text
    epoch: Epoch
    input_data_sets: Texts = ()
    output_data_sets: Texts = ()
    target: Text | None = None
    events_requested: Count | None = None
    pilot: Text | None = None

    def key(self) -> str:
        return self.task_id


class JobProcessing(Event, kw_only=True):
    """What a wrapped command used, whether or not it failed."""

    id: Text
    task_id: Text
    job: Text
    reporter: Text
    epoch: Epoch
    attempt: Count | None = None
    wall_seconds: Seconds
    user_cpu_seconds: Seconds
    system_cpu_seconds: Seconds
    peak_memory_bytes: TotalBytes | None = None
    events_processed: Count | None = None
    files_processed: Count | None = None
    job_id: Text | None = None
    step: Text | None = None
    rank: Count | None = None

    def key(self) -> str:
        return self.task_id
