"""Opening a partition's saved jobs, and setting aside what cannot be used."""

import logging
from collections.abc import Iterable

from msgspec import Struct

from jobtide.bus.clients import MAX_MESSAGE_BYTES
from jobtide.events import DeadLetter, Event, Finding, FindingKind, JobState, codec, job_key
from jobtide.processors.step_aggregator.jobs import JobRuns
from jobtide.processors.step_aggregator.records import JobRecords, decode_records
from jobtide.processors.step_aggregator.salvage import salvage_job
from jobtide.processors.step_aggregator.stored import decode_job

log = logging.getLogger(__name__)

_MAX_QUOTED_CHARS = 300


class UnusableState(Struct, frozen=True):
    """A JobState that could not be loaded whole."""

    saved: JobState
    reason: str
    # What is left of it.
    job: JobRuns | None

    def report(self, topic: str, partition: int) -> list[Event]:
        """A finding, and a dead letter that keeps the original."""
        key = self.saved.job_key[:_MAX_QUOTED_CHARS]
        outcome = "its unusable figures are" if self.job else "it is"
        detail = f"the saved state of the job {key}: {self.reason}; {outcome} set aside"
        finding = Finding(kind=FindingKind.STATE_SET_ASIDE, detail=detail)
        if self.job:
            run = self.job.latest
            finding.scheduler, finding.pool, finding.job_id = run.scheduler, run.cluster, run.job_id
            # The consumer loop logs only the findings that name no job as warnings.
            log.warning("%s", detail)
        value, _ = codec.encode(self.saved)
        letter = DeadLetter(
            topic=topic,
            partition=partition,
            offset=0,
            reason=f"{detail}; its offset is not known",
            value=value if len(value) <= MAX_MESSAGE_BYTES // 2 else None,
            headers={},
        )
        return [finding, letter]


def load_jobs(saved: Iterable[Event]) -> tuple[dict[str, JobRuns], list[UnusableState]]:
    """The jobs by key, with what is left of the unusable ones; and the unusable states."""
    jobs, unusable = {}, []
    for each in saved:
        if not isinstance(each, JobState) or each.state is None:
            continue
        job: JobRuns | None
        try:
            job, reason = decode_job(each.state), None
        except ValueError as error:
            job, reason = salvage_job(each.state), str(error)[:_MAX_QUOTED_CHARS]
        if job and not _has_key(job, each.job_key):
            job, reason = None, "it is that of another job"
        if job:
            jobs[each.job_key] = job
        if reason:
            unusable.append(UnusableState(each, reason, job))
    return jobs, unusable


def load_records(saved: Iterable[Event]) -> tuple[dict[str, JobRecords], list[UnusableState]]:
    """Each job's records by key, and the states whose records cannot be used."""
    records, unusable = {}, []
    for each in saved:
        if not isinstance(each, JobState) or each.records is None:
            continue
        try:
            loaded = decode_records(each.records)
            reason = loaded.violation()
        except ValueError as error:
            reason = str(error)[:_MAX_QUOTED_CHARS]
        if reason:
            unusable.append(UnusableState(each, f"its records: {reason}", None))
        else:
            records[each.job_key] = loaded
    return records, unusable


def _has_key(job: JobRuns, key: str) -> bool:
    return all(job_key(run.scheduler, run.cluster, run.job_id) == key for run in job.runs)
