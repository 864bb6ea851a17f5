"""The lifecycle events of a wrapped command, and which job it belongs to."""

import contextlib
import getpass
import re
import socket
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from jobtide.events import Event, JobProcessing, new_id
from jobtide.events.lifecycle_builders import (
    NO_RANK,
    JobIdentity,
    Rank,
    clean_text,
    condor_identity,
    job_description,
    job_meta,
    job_status,
    task_meta,
    whole_number,
    with_id,
)
from jobtide.producers.wrapper.outcome import CommandOutcome
from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import Lifecycle
from jobtide.runtime.text import read_small
from jobtide.runtime.variables import COUNTS_VARIABLE
from jobtide.sources.condor.long_format import parse_one

_GRID_ID_VARIABLES = ("CREAM_JOBID", "EDG_WL_JOBID", "GLITE_WMS_JOBID")
_COUNT = re.compile(r'\b(events|files)(?:_processed)?"?\s*[=:]\s*(\d{1,15})\b', re.IGNORECASE)


class _JobContext(Struct):
    """What a scheduler's environment says about the job and its task."""

    identity: JobIdentity
    attempt: int | None = None
    # Only a task's first job sends its TaskMeta, where the first can be told from the others.
    sends_task_meta: bool = True
    jobs_in_task: int | None = None
    submit_host: str | None = None


class WrappedJob:
    """The job that the wrapper runs in, which builds that job's worker-side events.

    It is identified by HTCondor's job ad, else by Slurm's variables, else by a grid job id.
    Outside any scheduler it gets a random id.
    """

    def __init__(
        self, environ: Mapping[str, str], options: Mapping[str, str | None], settings: Lifecycle
    ) -> None:
        self._environ = environ
        self._settings = settings
        self._node = self._variable("SLURMD_NODENAME") or socket.gethostname()
        ad = parse_one(_read_or_empty(environ.get("_CONDOR_JOB_AD")).splitlines())
        self._description = job_description(ad, options)
        context = self._condor_context(ad) or self._slurm_context() or self._grid_context()
        identity = context.identity
        if task := self._description.task:
            identity.task_id = task
            if identity.backend != "htcondor":
                identity.job = identity.job_id
            # The scheduler knows nothing about a task that the user named.
            context = _JobContext(identity, context.attempt)
        identity.site = self._variable("SITE_NAME") or settings.site
        identity.compute_element = self._variable("GLOBUS_CE", "CE_ID")
        if not identity.owner:
            with contextlib.suppress(KeyError, OSError):
                identity.owner = clean_text(getpass.getuser())
        self._context = context
        self._rank = self._rank_under(identity.backend)

    def start_events(self, start_epoch: float) -> list[Event]:
        context, identity = self._context, self._context.identity
        job = job_meta(identity, "worker", start_epoch, self._description)
        running = job_status(
            identity,
            "worker",
            start_epoch,
            state="running",
            sequence=1,
            attempt=context.attempt,
            node=self._node,
            rank=self._rank,
        )
        if not context.sends_task_meta:
            return [job, running]
        task = task_meta(
            identity,
            "worker",
            start_epoch,
            self._description,
            self._settings,
            jobs=context.jobs_in_task,
            submit_host=context.submit_host,
        )
        return [task, job, running]

    def end_events(self, start_epoch: float, outcome: CommandOutcome) -> list[Event]:
        identity, attempt = self._context.identity, self._context.attempt
        end_epoch = start_epoch + outcome.wall_seconds
        counts_text = _read_or_empty(self._environ.get(COUNTS_VARIABLE))
        counts = {name.lower(): int(count) for name, count in _COUNT.findall(counts_text)}
        processing = JobProcessing(
            id="",
            task_id=identity.task_id,
            job=identity.job,
            reporter="worker",
            epoch=end_epoch,
            attempt=attempt,
            wall_seconds=outcome.wall_seconds,
            user_cpu_seconds=outcome.user_cpu_seconds,
            system_cpu_seconds=outcome.system_cpu_seconds,
            peak_memory_bytes=outcome.peak_memory_bytes,
            events_processed=counts.get("events"),
            files_processed=counts.get("files"),
            job_id=identity.job_id,
            step=self._rank.step,
            rank=self._rank.number,
        )
        was_killed = outcome.status < 0
        ended = job_status(
            identity,
            "worker",
            end_epoch,
            state="completed" if outcome.status == 0 else "failed",
            sequence=2,
            attempt=attempt,
            node=self._node,
            exit_code=None if was_killed else outcome.status,
            signal=-outcome.status if was_killed else None,
            rank=self._rank,
        )
        return [with_id(processing), ended]

    def _variable(self, *names: str) -> str | None:
        """The value of the first of these environment variables that is not blank."""
        for name in names:
            if value := clean_text(self._environ.get(name)):
                return value
        return None

    def _rank_under(self, backend: str) -> Rank:
        """The command's rank in a step that srun started, or in an HTCondor parallel job."""
        step = self._variable("SLURM_STEP_ID", "SLURM_STEPID")
        if backend == "slurm" and step and not _is_in_batch_script():
            number, count = self._variable("SLURM_PROCID"), self._variable("SLURM_STEP_NUM_TASKS")
            return Rank(step, whole_number(number), whole_number(count))
        if backend == "htcondor":
            number, count = self._variable("_CONDOR_PROCNO"), self._variable("_CONDOR_NPROCS")
            return Rank(None, whole_number(number), whole_number(count))
        return NO_RANK

    def _condor_context(self, ad: dict[str, object]) -> _JobContext | None:
        global_id = clean_text(ad.get("globaljobid")) or ""
        if match := re.search(r"#(\d{1,15})\.(\d{1,9})", global_id):
            cluster, proc = whole_number(match[1]), whole_number(match[2])
        else:
            cluster, proc = whole_number(ad.get("clusterid")), whole_number(ad.get("procid"))
        if cluster is None or proc is None:
            return None
        ad_with_task = ad | {"jobtidetask": self._description.task}
        context = _JobContext(
            condor_identity("", cluster, proc, ad_with_task, self._settings),
            # The ad was written before this start was counted.
            attempt=(whole_number(ad.get("numjobstarts")) or 0) + 1,
        )
        if "dagmanjobid" not in ad:
            context.sends_task_meta = proc == 0
            context.jobs_in_task = whole_number(ad.get("totalsubmitprocs"))
        return context

    def _slurm_context(self) -> _JobContext | None:
        job_id = self._variable("SLURM_JOB_ID", "SLURM_JOBID")
        if not job_id:
            return None
        cluster = self._variable("SLURM_CLUSTER_NAME") or "default"
        task_id = f"{cluster}#{self._variable('SLURM_ARRAY_JOB_ID') or job_id}"
        index = self._variable("SLURM_ARRAY_TASK_ID")
        return _JobContext(
            JobIdentity("slurm", task_id, index or "0", job_id, self._variable("SLURM_JOB_USER")),
            attempt=(whole_number(self._variable("SLURM_RESTART_COUNT")) or 0) + 1,
            sends_task_meta=self._variable("SLURM_ARRAY_TASK_MIN") in (index, None),
            jobs_in_task=whole_number(self._variable("SLURM_ARRAY_TASK_COUNT")) if index else 1,
            submit_host=self._variable("SLURM_SUBMIT_HOST"),
        )

    def _grid_context(self) -> _JobContext:
        grid_id = self._variable(*_GRID_ID_VARIABLES)
        job_id = grid_id or f"{self._node}#{new_id()}"
        return _JobContext(JobIdentity("grid" if grid_id else "local", job_id, job_id, job_id))


def _is_in_batch_script() -> bool:
    """A script that was submitted from within a step inherits that step's variables."""
    return "/step_batch" in _read_or_empty("/proc/self/cgroup")


def _read_or_empty(path: str | None) -> str:
    """A small file's text. An unreadable file counts as empty: the job is reported without it."""
    with contextlib.suppress(InputError):
        if path and Path(path).is_file():
            return read_small(Path(path))
    return ""
