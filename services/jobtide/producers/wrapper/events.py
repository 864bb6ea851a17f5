"""Which job a wrapped command is, and its events."""

import contextlib
import getpass
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jobtide.events import Event, JobProcessing, JobStatus, new_id
from jobtide.events.lifecycle_builders import (
    Identity,
    condor_identity,
    described_in,
    job_meta,
    make,
    task_meta,
    text,
    whole,
)
from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import Lifecycle
from jobtide.runtime.text import read_small
from jobtide.runtime.variables import COUNTS_VARIABLE
from jobtide.sources.condor.long_format import parse_one

_GRID_IDS = ("CREAM_JOBID", "EDG_WL_JOBID", "GLITE_WMS_JOBID")
_COUNT = re.compile(r'\b(events|files)(?:_processed)?"?\s*[=:]\s*(\d{1,15})\b', re.IGNORECASE)


def _read(path: str | None) -> str:
    """Nothing if it cannot be read: there is still something to report."""
    with contextlib.suppress(InputError):
        if path and Path(path).is_file():
            return read_small(Path(path))
    return ""


class WrappedJob:
    def __init__(
        self, environ: Mapping[str, str], options: Mapping[str, str | None], settings: Lifecycle
    ) -> None:
        self._environ = environ
        self._settings = settings
        self._node = self._first("SLURMD_NODENAME") or socket.gethostname()
        self._attempt: int | None = None
        self._known: dict[str, Any] = {}
        # Whether it speaks for its task: the first job does, where that can be told.
        self._is_first = True
        ad = parse_one(_read(environ.get("_CONDOR_JOB_AD")).splitlines())
        self._said = described_in(ad) | {k: said for k, v in options.items() if (said := text(v))}
        self._who = who = self._of_condor(ad) or self._of_slurm() or self._of_grid()
        if task := self._said.get("task"):
            who.task_id, who.job = task, who.job if who.backend == "htcondor" else who.job_id
            self._is_first, self._known = True, {}
        who.site = self._first("SITE_NAME") or settings.site
        who.compute_element = self._first("GLOBUS_CE", "CE_ID")
        with contextlib.suppress(KeyError, OSError):
            who.owner = who.owner or text(getpass.getuser())

    def _first(self, *names: str) -> str | None:
        return next(filter(None, (text(self._environ.get(name)) for name in names)), None)

    def _of_condor(self, ad: dict[str, object]) -> Identity | None:
        numbers = re.search(r"#(\d{1,15})\.(\d{1,9})", text(ad.get("globaljobid")) or "")
        cluster, proc = map(
            whole, numbers.groups() if numbers else (ad.get("clusterid"), ad.get("procid"))
        )
        if cluster is None or proc is None:
            return None
        # The ad is from before this start was counted.
        self._attempt = (whole(ad.get("numjobstarts")) or 0) + 1
        if "dagmanjobid" not in ad:
            self._is_first, self._known = proc == 0, {"jobs": whole(ad.get("totalsubmitprocs"))}
        return condor_identity(
            "", cluster, proc, ad | {"jobtidetask": self._said.get("task")}, self._settings
        )

    def _of_slurm(self) -> Identity | None:
        if not (job_id := self._first("SLURM_JOB_ID", "SLURM_JOBID")):
            return None
        cluster = self._first("SLURM_CLUSTER_NAME") or "default"
        task = f"{cluster}#{self._first('SLURM_ARRAY_JOB_ID') or job_id}"
        index = self._first("SLURM_ARRAY_TASK_ID")
        self._attempt = (whole(self._first("SLURM_RESTART_COUNT")) or 0) + 1
        self._is_first = self._first("SLURM_ARRAY_TASK_MIN") in (index, None)
        self._known = {
            "jobs": whole(self._first("SLURM_ARRAY_TASK_COUNT")) if index else 1,
            "submit_host": self._first("SLURM_SUBMIT_HOST"),
        }
        return Identity("slurm", task, index or "0", job_id, self._first("SLURM_JOB_USER"))

    def _of_grid(self) -> Identity:
        grid_id = self._first(*_GRID_IDS)
        job_id = grid_id or f"{self._node}#{new_id()}"
        return Identity("grid" if grid_id else "local", job_id, job_id, job_id)

    def _status(self, epoch: float, sequence: int, **fields: Any) -> JobStatus:
        fields |= {"sequence": sequence, "attempt": self._attempt, "node": self._node}
        return make(JobStatus, self._who, "worker", epoch, **fields)

    def started(self, began: float) -> list[Event]:
        task = task_meta(self._who, "worker", began, self._said, self._settings, **self._known)
        job = job_meta(self._who, "worker", began, self._said)
        return [*([task] if self._is_first else []), job, self._status(began, 1, state="running")]

    def ended(self, began: float, outcome: dict[str, Any]) -> list[Event]:
        status, epoch = outcome["status"], began + outcome["wall_seconds"]
        figures = {name: value for name, value in outcome.items() if name != "status"}
        counts = _COUNT.findall(_read(self._environ.get(COUNTS_VARIABLE)))
        figures |= {f"{name.lower()}_processed": int(count) for name, count in counts}
        return [
            make(JobProcessing, self._who, "worker", epoch, attempt=self._attempt, **figures),
            self._status(
                epoch,
                2,
                state="failed" if status else "completed",
                exit_code=status if status >= 0 else None,
                signal=-status if status < 0 else None,
            ),
        ]
