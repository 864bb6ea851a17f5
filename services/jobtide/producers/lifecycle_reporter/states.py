"""From a log's entries to changes of state."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from jobtide.events import Event, JobStatus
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
from jobtide.producers.lifecycle_reporter import log_format as log
from jobtide.producers.lifecycle_reporter.log_format import Entry
from jobtide.runtime.settings import Lifecycle

_STATES = {
    log.SUBMIT: ("submitted", None),
    log.EXECUTE: ("running", None),
    log.RESUMED: ("running", "resumed"),
    log.SUSPENDED: ("suspended", None),
    log.HELD: ("held", None),
    log.RELEASED: ("idle", "released"),
    log.EVICTED: ("idle", "evicted"),
    log.SHADOW_FAILED: ("idle", "its shadow failed"),
    log.RECONNECT_FAILED: ("idle", "its node was lost"),
    log.ABORTED: ("cancelled", None),
    log.TERMINATED: ("completed", None),
    log.POST_SCRIPT: ("completed", "by its POST script"),
}
_STOPS = (log.EVICTED, log.SHADOW_FAILED, log.RECONNECT_FAILED)
_SCHEDULER_UNIVERSE = 7
_AT_ONCE_SECONDS = 2
_REMEMBERED = 2000
_ALIAS = r"alias=([\w.-]+)"
_ADDRESS = r"<([^:?>]+)"


class Known(Struct, omit_defaults=True):
    """What earlier entries told of a job. A stored format: only add fields, with defaults."""

    who: Identity
    is_manager: bool = False
    state: str | None = None
    sequence: int = 0
    attempt: int = 0
    node: str | None = None


class Memory(Struct):
    """A stored format, like Known."""

    jobs: dict[str, Known] = field(default_factory=dict)
    # The last jobs that ended, since a POST script's verdict comes afterwards; the last tasks.
    ended: dict[str, Known] = field(default_factory=dict)
    tasks: dict[str, bool] = field(default_factory=dict)
    submit_host: str | None = None


def _remember(recent: dict[str, Any], key: str, value: object) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]


class Interpreter:
    def __init__(
        self,
        memory: Memory,
        settings: Lifecycle,
        host: str,
        of_managers: bool = False,
        manager_at: Callable[[float], int | None] = lambda epoch: None,
    ) -> None:
        """The last two are what the log's name tells: that it is a DAG manager's, or its nodes'."""
        self._memory = memory
        self._settings = settings
        self._host = host
        self._of_managers = of_managers
        self._manager_at = manager_at

    def events(self, entries: Sequence[Entry], ahead: Sequence[Entry]) -> Iterator[Event]:
        later: defaultdict[tuple[int, int], list[Entry]] = defaultdict(list)
        for entry in reversed([*entries, *ahead]):
            later[entry.cluster, entry.proc].append(entry)
        for entry in entries:
            following = later[entry.cluster, entry.proc]
            following.pop()
            if entry.code in _STATES and entry.cluster > 0 and entry.proc >= 0:
                yield from self._events_of(entry, following[:-9:-1])

    def _events_of(self, entry: Entry, following: list[Entry]) -> Iterator[Event]:
        memory, key = self._memory, f"{entry.cluster}.{entry.proc}"
        job = None if entry.code == log.SUBMIT else memory.jobs.get(key) or memory.ended.get(key)
        if job is None:
            ad = following[0].attributes() if following and following[0].code == log.AD else {}
            job = memory.jobs[key] = self._new_job(entry, ad)
            yield from self._descriptions(job, entry, ad)
        if entry.code in (log.TERMINATED, log.ABORTED, log.POST_SCRIPT):
            _remember(memory.ended, key, memory.jobs.pop(key, job))
        if not job.is_manager and (status := self._status(job, entry, following)):
            yield status

    def _new_job(self, entry: Entry, ad: dict[str, object]) -> Known:
        if entry.code == log.SUBMIT:
            self._memory.submit_host = entry.find(_ALIAS) or entry.find(_ADDRESS)
        if node := entry.find(r"DAG Node: (.+)"):
            ad = {"dagnodename": node, "dagmanjobid": self._manager_at(entry.epoch)} | ad
        schedd = self._settings.schedd or self._memory.submit_host or self._host
        command = text(ad.get("cmd"))
        is_manager = (
            command.endswith("condor_dagman")
            if command
            else ad.get("jobuniverse") == _SCHEDULER_UNIVERSE
        )
        is_manager = is_manager or self._of_managers
        if is_manager:
            ad = ad | {"dagmanjobid": None}  # a DAG within a DAG is a task of its own
        return Known(
            condor_identity(schedd, entry.cluster, entry.proc, ad, self._settings), is_manager
        )

    def _descriptions(self, job: Known, entry: Entry, ad: dict[str, object]) -> Iterator[Event]:
        said, who = described_in(ad), job.who
        if who.task_id not in self._memory.tasks:
            is_cluster = who.task_id.endswith(f"#{entry.cluster}") and not job.is_manager
            known = {
                "submit_host": self._memory.submit_host,
                "jobs": whole(ad.get("totalsubmitprocs")) if is_cluster else None,
                "tool": "DAGMan" if job.is_manager else None,
            }
            yield task_meta(who, "submit", entry.epoch, said, self._settings, **known)
        _remember(self._memory.tasks, who.task_id, True)
        if not job.is_manager:
            yield job_meta(who, "submit", entry.epoch, said)

    def _status(self, job: Known, entry: Entry, following: list[Entry]) -> JobStatus | None:
        state, reason = _STATES[entry.code]
        fields: dict[str, Any] = {}
        if entry.code in _STOPS:
            # Holding or removing a running job evicts it too, but it is never idle.
            after = next((each for each in following if each.code in _STATES), None)
            is_passing = (
                after
                and after.code in (log.HELD, log.ABORTED)
                and after.epoch - entry.epoch <= _AT_ONCE_SECONDS
            )
            if is_passing or job.state not in (None, "running", "suspended"):
                return None
        elif entry.code == log.EXECUTE:
            job.attempt += 1
            job.node = (
                entry.find(r"SlotName: \S*@([^@\s]+)") or entry.find(_ALIAS) or entry.find(_ADDRESS)
            )
        elif state == "completed":
            fields["exit_code"] = entry.number(r"\(return value (-?\d{1,9})\)")
            fields["signal"] = entry.number(r"\(signal (\d{1,9})\)")
            state = "completed" if fields["exit_code"] == 0 else "failed"
        if entry.code in (
            log.HELD,
            log.RELEASED,
            log.ABORTED,
            log.SHADOW_FAILED,
            log.RECONNECT_FAILED,
        ):
            fields["backend_reason"] = text(entry.find(r"\n\s*(.+)"))
            fields["backend_code"] = entry.number(r"\sCode (\d{1,9}) Subcode")
        if state == job.state and entry.code != log.EXECUTE:
            return None
        job.state, job.sequence = state, job.sequence + 1
        fields |= {"sequence": job.sequence, "attempt": job.attempt, "node": job.node}
        return make(JobStatus, job.who, "submit", entry.epoch, state=state, reason=reason, **fields)
