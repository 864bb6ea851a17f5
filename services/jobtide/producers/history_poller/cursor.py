"""Where each schedd's history was read up to, and what an answer adds to that."""

import time
from typing import NamedTuple

from msgspec import Struct, field

from jobtide.events import Finding, FindingKind, FinishedJob
from jobtide.producers.history_poller.ads import HistoryAd, finished_job
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.interface import Answer, HistoryRequest

# A job can stay in its queue for days after it ends, and is then written out of order.
_OUT_OF_ORDER_SECONDS = 10 * 86400


class Cursor(Struct, frozen=True):
    """A stored format: only add fields, with defaults."""

    # The newest job that Kafka has, and the one before it. Reading stops at the one before, so
    # an answer without the newest shows that something in between is gone.
    last: str | None = None
    before_last: str | None = None
    # When the newest ended; at first, the start of the backfill.
    epoch: int = 0


class Cursors(Struct):
    version: int = 1
    schedds: dict[str, Cursor] = field(default_factory=dict)


class News(NamedTuple):
    jobs: list[FinishedJob]
    findings: list[Finding]
    cursor: Cursor


def request_after(cursor: Cursor) -> HistoryRequest:
    if cursor.before_last:
        return HistoryRequest(stop_at_job=cursor.before_last)
    witness_epoch = 0 if cursor.last else cursor.epoch
    return HistoryRequest(None, cursor.epoch - _OUT_OF_ORDER_SECONDS, witness_epoch)


def news_in(answer: Answer[HistoryAd], cursor: Cursor, settings: Settings) -> News:
    """The jobs that the cursor has not passed, oldest first."""
    ads = [ad for ad in answer.ads if ad.job_id]
    ids = [ad.job_id for ad in ads]
    if not ads:
        return News([], [], cursor)
    if cursor.last is None:
        new = [ad for ad in ads if (ad.end_epoch or cursor.epoch) >= cursor.epoch]
        has_gap = len(new) == len(ads) and not any(map(_is_first_job, answer.ads))
    else:
        has_gap = cursor.last not in ids
        new = ads if has_gap else ads[: ids.index(cursor.last)]
    jobs = [job for ad in reversed(new) if (job := finished_job(ad, answer.pool, settings))]
    findings = []

    def find(kind: FindingKind, detail: str) -> None:
        pool, detail = answer.pool.label, f"schedd {answer.name}: {detail}"
        findings.append(Finding(kind=kind, scheduler="htcondor", pool=pool, detail=detail))

    if has_gap and jobs:
        jobs[0].gap_since_epoch = cursor.epoch
        span = f"{_utc(cursor.epoch)} and {_utc(jobs[0].end_epoch)}"
        find(
            FindingKind.HISTORY_GAP,
            f"its history was rotated or capped, and lacks what ended between {span}",
        )
    if (
        unusable := len(new)
        - len(jobs)
        + sum(not (a.job_id or _is_first_job(a)) for a in answer.ads)
    ):
        find(
            FindingKind.ODD_AD,
            f"passed over {unusable} history ads without an id, an end or a final status",
        )
    before_last = ids[1] if len(ids) > 1 else cursor.before_last if ids[0] == cursor.last else None
    return News(jobs, findings, Cursor(ids[0], before_last, ads[0].end_epoch or cursor.epoch))


def _is_first_job(ad: HistoryAd) -> bool:
    """Job 1.0 shows that a history is short because its schedd is young."""
    return "#1.0#" in ad.job_id if ad.job_id else ad.cluster == 1


def _utc(epoch: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))
