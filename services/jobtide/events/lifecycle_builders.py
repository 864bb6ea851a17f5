"""Lifecycle events, made alike on the submit side and on the worker so that they meet."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, TypeVar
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
from jobtide.runtime.settings import Lifecycle

LifecycleEvent = JobStatus | TaskMeta | JobMeta | JobProcessing
E = TypeVar("E", JobStatus, TaskMeta, JobMeta, JobProcessing)

# What a user may say of a job: options of `wrap`, and the job attributes that stand for them.
DESCRIPTIONS = {
    "task": "JobtideTask",
    "application": "JobtideApplication",
    "application_version": "JobtideApplicationVersion",
    "task_type": "JobtideTaskType",
    "tool": "JobtideTool",
    "input": "JobtideInput",
    "output": "JobtideOutput",
    "storage": "JobtideStorage",
    "target": "JobtideTarget",
    "link": "JobtideLink",
    "events_requested": "JobtideEventsRequested",
    "pilot": "JobtidePilot",
}
_MAX_TEXT_CHARS = 4096


def text(value: object) -> str | None:
    """Blank is null, and bytes that are no UTF-8 become question marks."""
    if not isinstance(value, str | int) or str(value).startswith("/Expr("):
        return None
    return str(value).strip()[:_MAX_TEXT_CHARS].encode(errors="replace").decode() or None


def whole(value: object) -> int | None:
    return int(digits) if re.fullmatch(r"\d{1,15}", digits := text(value) or "") else None


class Identity(Struct, omit_defaults=True):
    """Which job this is. The reporter saves it, so only add fields, with defaults."""

    backend: str
    task_id: str
    job: str
    job_id: str
    owner: str | None = None
    site: str | None = None
    compute_element: str | None = None


def condor_identity(
    schedd: str, cluster: int, proc: int, ad: Mapping[str, object], settings: Lifecycle
) -> Identity:
    """`ad` has what is known of the job's attributes, by their names in lower case."""
    global_id = text(ad.get("globaljobid"))
    schedd = schedd_of(global_id) if global_id else schedd
    task, job = f"{schedd}#{cluster}", f"{cluster}.{proc}"
    if named := text(ad.get("jobtidetask")):
        task = named
    elif (dag := whole(ad.get("dagmanjobid"))) and (node := text(ad.get("dagnodename"))):
        # By its name, so that a retry takes the place of the try before it.
        task, job = f"{schedd}#{dag}", f"{node}.{proc}" if proc else node
    subject = text(ad.get("x509userproxysubject")) if settings.certificate_subjects else None
    job_id = global_id or f"{schedd}#{cluster}.{proc}"
    return Identity("htcondor", task, job, job_id, subject or text(ad.get("owner")), settings.site)


def described_in(ad: Mapping[str, object]) -> dict[str, str]:
    found = {option: text(ad.get(name.lower())) for option, name in DESCRIPTIONS.items()}
    return {option: value for option, value in found.items() if value}


def make(kind: type[E], who: Identity, reporter: str, epoch: float, **fields: Any) -> E:
    if kind is not TaskMeta:
        fields["job"] = who.job
    if kind is JobStatus:
        names = ("job_id", "backend", "owner", "site", "compute_element")
        fields |= {name: getattr(who, name) for name in names}
    # A description is the same whenever it is told.
    when = float(epoch) if kind in (JobStatus, JobProcessing) else 0.0
    event = kind(id="", task_id=who.task_id, reporter=reporter, epoch=when, **fields)
    event.id = hashlib.sha256(kind.__name__.encode() + msgspec.json.encode(event)).hexdigest()[:32]
    event.epoch = float(epoch)
    return event


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(name for part in (listed or "").split(",") if (name := part.strip()))


def _shared(said: Mapping[str, str]) -> dict[str, Any]:
    return {
        "input_data_sets": _names(said.get("input")),
        "output_data_sets": _names(said.get("output")),
        "target": said.get("target"),
    }


def task_meta(
    who: Identity,
    reporter: str,
    epoch: float,
    said: Mapping[str, str],
    settings: Lifecycle,
    **known: Any,
) -> TaskMeta:
    link = said.get("link") or settings.link_template
    for name, value in (("{task}", who.task_id), ("{owner}", who.owner)):
        link = link and link.replace(name, quote(value or "", safe=""))
    given = {
        name: said[name]
        for name in ("application", "application_version", "task_type", "tool")
        if name in said
    }
    fields = known | given | _shared(said)
    return make(
        TaskMeta,
        who,
        reporter,
        epoch,
        owner=who.owner,
        output_storage=said.get("storage"),
        link=link,
        **fields,
    )


def job_meta(who: Identity, reporter: str, epoch: float, said: Mapping[str, str]) -> JobMeta:
    requested, pilot = whole(said.get("events_requested")), said.get("pilot")
    return make(
        JobMeta, who, reporter, epoch, events_requested=requested, pilot=pilot, **_shared(said)
    )


def refusal(event: LifecycleEvent) -> Finding | None:
    ids = {"task id": event.task_id}
    if not isinstance(event, TaskMeta):
        ids["job id"] = (
            event.job if not isinstance(event, JobStatus) or event.job_id.strip() else ""
        )
    if lacking := [name for name, value in ids.items() if not value.strip()]:
        detail = (
            f"refused {type(event).__name__} {event.id!r}: it has no {' and no '.join(lacking)}"
        )
        return Finding(kind=FindingKind.REFUSED_EVENT, detail=detail)
    return None
