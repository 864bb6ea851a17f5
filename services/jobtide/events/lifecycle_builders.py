"""Builders of lifecycle events, shared by the lifecycle reporter and the wrapper.

Both must give a job the same ids, so that the submit side's events and the worker's can be joined.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Literal, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from jobtide.events import (
    Finding,
    FindingKind,
    JobMeta,
    JobProcessing,
    JobStatus,
    TaskMeta,
    schedd_of,
)
from jobtide.events.field_types import MAX_LONG_TEXT_CHARS
from jobtide.runtime.settings import Lifecycle

LifecycleEvent = JobStatus | TaskMeta | JobMeta | JobProcessing
ReporterSide = Literal["submit", "worker"]
E = TypeVar("E", JobStatus, TaskMeta, JobMeta, JobProcessing)

# The `reason` of a status that a DAG node's POST script decided.
POST_SCRIPT_REASON = "by its POST script"

_MAX_TEXT_CHARS = 4096
# An event keeps the id that the first release gave it, so these count only where they are set.
_LATER_FIELDS = {
    JobStatus: ("after_cluster", "step", "rank", "ranks"),
    TaskMeta: ("task_state", "cluster", "sequence"),
    JobProcessing: ("job_id", "step", "rank"),
}


class JobIdentity(Struct, omit_defaults=True):
    """Which job an event is about. A stored format: only add fields, with defaults."""

    backend: str
    task_id: str
    # The job's name within its task. A DAG node keeps it when it is retried.
    job: str
    # The scheduler's id.
    job_id: str
    owner: str | None = None
    site: str | None = None
    compute_element: str | None = None


class Rank(Struct, frozen=True):
    """Which of a job's parallel commands an event is about. A lone command has none of these."""

    step: str | None = None
    number: int | None = None
    count: int | None = None


NO_RANK = Rank()


class JobDescription(Struct, frozen=True):
    """What a user says about a job.

    Each field is an option of `wrap` and a job attribute: `task_type` is `--task-type` and
    `JobtideTaskType`.
    """

    task: str | None = None
    application: str | None = None
    application_version: str | None = None
    task_type: str | None = None
    tool: str | None = None
    input: str | None = None
    output: str | None = None
    storage: str | None = None
    target: str | None = None
    link: str | None = None
    events_requested: str | None = None
    pilot: str | None = None


_LOWER_CASE_ATTRIBUTES = {
    name: f"jobtide{name.replace('_', '')}" for name in JobDescription.__struct_fields__
}


def clean_text(value: object) -> str | None:
    """An attribute, option or variable as text of bounded length.

    Returns None if it is blank or an unevaluated expression. Invalid UTF-8 becomes question marks.
    """
    if not isinstance(value, str | int) or str(value).startswith("/Expr("):
        return None
    return str(value).strip()[:_MAX_TEXT_CHARS].encode(errors="replace").decode() or None


def whole_number(value: object) -> int | None:
    """The value as a non-negative integer, or None if it is not one."""
    digits = clean_text(value) or ""
    return int(digits) if re.fullmatch(r"\d{1,15}", digits) else None


def condor_identity(
    schedd: str, cluster: int, proc: int, ad: Mapping[str, object], settings: Lifecycle
) -> JobIdentity:
    """Identify an HTCondor job. `ad` holds its known attributes, with names in lower case."""
    global_id = clean_text(ad.get("globaljobid"))
    if global_id:
        schedd = schedd_of(global_id)
    task_id, job = f"{schedd}#{cluster}", f"{cluster}.{proc}"
    dag_cluster, dag_node = whole_number(ad.get("dagmanjobid")), clean_text(ad.get("dagnodename"))
    if task_name := clean_text(ad.get("jobtidetask")):
        task_id = task_name
    elif dag_cluster and dag_node:
        # A node goes by its name, so that a retry replaces the try before it.
        task_id = f"{schedd}#{dag_cluster}"
        job = f"{dag_node}.{proc}" if proc else dag_node
    subject = clean_text(ad.get("x509userproxysubject")) if settings.certificate_subjects else None
    return JobIdentity(
        backend="htcondor",
        task_id=task_id,
        job=job,
        job_id=global_id or f"{schedd}#{cluster}.{proc}",
        owner=subject or clean_text(ad.get("owner")),
        site=settings.site,
    )


def job_description(ad: Mapping[str, object], options: Mapping[str, str | None]) -> JobDescription:
    """Take each field from the options of `wrap`, or else from the ad's lower-case attributes."""
    return JobDescription(
        **{
            name: clean_text(options.get(name)) or clean_text(ad.get(attribute))
            for name, attribute in _LOWER_CASE_ATTRIBUTES.items()
        }
    )


def with_id(event: E) -> E:
    """Fill in the event's empty `id` with a hash of its content, so that a repeat has the same."""
    event.epoch = float(event.epoch)
    fields = msgspec.to_builtins(event)
    if isinstance(event, TaskMeta | JobMeta):
        # A description keeps its id whenever it is sent.
        fields["epoch"] = 0.0
    fields.pop("sequence_epoch", None)
    for name in _LATER_FIELDS.get(type(event), ()):
        if fields[name] is None:
            del fields[name]
    content = type(event).__name__.encode() + msgspec.json.encode(fields)
    event.id = hashlib.sha256(content).hexdigest()[:32]
    return event


def job_status(
    identity: JobIdentity,
    reporter: ReporterSide,
    epoch: float,
    *,
    state: str,
    sequence: int = 0,
    attempt: int | None = None,
    node: str | None = None,
    exit_code: int | None = None,
    signal: int | None = None,
    reason: str | None = None,
    backend_code: int | None = None,
    backend_reason: str | None = None,
    sequence_epoch: float | None = None,
    after_cluster: int | None = None,
    rank: Rank = NO_RANK,
) -> JobStatus:
    event = JobStatus(
        id="",
        task_id=identity.task_id,
        job=identity.job,
        reporter=reporter,
        epoch=epoch,
        state=state,
        job_id=identity.job_id,
        sequence=sequence,
        attempt=attempt,
        backend=identity.backend,
        owner=identity.owner,
        site=identity.site,
        compute_element=identity.compute_element,
        node=node,
        exit_code=exit_code,
        signal=signal,
        reason=reason,
        backend_code=backend_code,
        backend_reason=backend_reason,
        sequence_epoch=sequence_epoch,
        after_cluster=after_cluster,
        step=rank.step,
        rank=rank.number,
        ranks=rank.count,
    )
    return with_id(event)


def task_meta(
    identity: JobIdentity,
    reporter: ReporterSide,
    epoch: float,
    description: JobDescription,
    settings: Lifecycle,
    *,
    jobs: int | None,
    submit_host: str | None,
    default_tool: str | None = None,
) -> TaskMeta:
    link = description.link or settings.link_template
    if link:
        link = link.replace("{task}", quote(identity.task_id, safe=""))
        link = link.replace("{owner}", quote(identity.owner or "", safe=""))
        if len(link) > MAX_LONG_TEXT_CHARS:
            link = None
    event = TaskMeta(
        id="",
        task_id=identity.task_id,
        reporter=reporter,
        epoch=epoch,
        owner=identity.owner,
        jobs=jobs,
        application=description.application,
        application_version=description.application_version,
        task_type=description.task_type,
        tool=description.tool or default_tool,
        submit_host=submit_host,
        input_data_sets=_split_names(description.input),
        output_data_sets=_split_names(description.output),
        output_storage=description.storage,
        target=description.target,
        link=link,
    )
    return with_id(event)


def task_state(
    identity: JobIdentity,
    epoch: float,
    *,
    cluster: int,
    state: str,
    sequence: int,
    jobs: int | None = None,
) -> TaskMeta:
    """The state of the DAGMan job or factory that makes a task's jobs."""
    event = TaskMeta(
        id="",
        task_id=identity.task_id,
        reporter="submit",
        epoch=epoch,
        owner=identity.owner,
        jobs=jobs,
        task_state=state,
        cluster=cluster,
        sequence=sequence,
    )
    return with_id(event)


def job_meta(
    identity: JobIdentity, reporter: ReporterSide, epoch: float, description: JobDescription
) -> JobMeta:
    event = JobMeta(
        id="",
        task_id=identity.task_id,
        job=identity.job,
        reporter=reporter,
        epoch=epoch,
        input_data_sets=_split_names(description.input),
        output_data_sets=_split_names(description.output),
        target=description.target,
        events_requested=whole_number(description.events_requested),
        pilot=description.pilot,
    )
    return with_id(event)


def _split_names(listed: str | None) -> tuple[str, ...]:
    return tuple(name for part in (listed or "").split(",") if (name := part.strip()))


def refusal(event: LifecycleEvent) -> Finding | None:
    """The finding that refuses an event with a blank task id or job id, or None if it is valid."""
    missing = []
    if not event.task_id.strip():
        missing.append("task id")
    has_blank_job = not isinstance(event, TaskMeta) and not event.job.strip()
    has_blank_job_id = isinstance(event, JobStatus) and not event.job_id.strip()
    if has_blank_job or has_blank_job_id:
        missing.append("job id")
    if not missing:
        return None
    detail = f"refused {type(event).__name__} {event.id!r}: it has no {' and no '.join(missing)}"
    return Finding(kind=FindingKind.REFUSED_EVENT, detail=detail)
