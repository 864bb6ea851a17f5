"""A task's jobs from submit to exit, told from both ends."""

from jobtide.events.base import Event


class JobStatus(Event, kw_only=True):
    """A job changed its state."""

    id: str
    task_id: str
    job: str
    reporter: str
    epoch: float
    state: str
    job_id: str
    sequence: int = 0
    attempt: int | None = None
    backend: str
    owner: str | None = None
    site: str | None = None
    compute_element: str | None = None
    node: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    backend_code: int | None = None
    backend_reason: str | None = None
    sequence_epoch: float | None = None
    after_cluster: int | None = None
    step: str | None = None
    rank: int | None = None
    ranks: int | None = None

    def key(self) -> str:
        return self.task_id


class TaskMeta(Event, kw_only=True):
    """What a task is, or the state of the DAGMan job or factory that makes its jobs."""

    id: str
    task_id: str
    reporter: str
    epoch: float
    owner: str | None = None
    jobs: int | None = None
    application: str | None = None
    application_version: str | None = None
    task_type: str | None = None
    tool: str | None = None
    submit_host: str | None = None
    input_data_sets: tuple[str, ...] = ()
    output_data_sets: tuple[str, ...] = ()
    output_storage: str | None = None
    target: str | None = None
    link: str | None = None
    task_state: str | None = None
    cluster: int | None = None
    sequence: int | None = None

    def key(self) -> str:
        return self.task_id


class JobMeta(Event, kw_only=True):
    """What a job is."""

    id: str
    task_id: str
    job: str
    reporter: str
    epoch: float
    input_data_sets: tuple[str, ...] = ()
    output_data_sets: tuple[str, ...] = ()
    target: str | None = None
    events_requested: int | None = None
    pilot: str | None = None

    def key(self) -> str:
        return self.task_id


class JobProcessing(Event, kw_only=True):
    """What a wrapped command used, whether or not it failed."""

    id: str
    task_id: str
    job: str
    reporter: str
    epoch: float
    attempt: int | None = None
    wall_seconds: float
    user_cpu_seconds: float
    system_cpu_seconds: float
    peak_memory_bytes: int | None = None
    events_processed: int | None = None
    files_processed: int | None = None
    job_id: str | None = None
    step: str | None = None
    rank: int | None = None

    def key(self) -> str:
        return self.task_id
