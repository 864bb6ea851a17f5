"""A job's latest state, from its statuses in any order and with repeats.

The latest try counts. Within a try the log's order decides, because a clock can be set back. The
clock only chooses between reports that share no order, such as those of two logs that began at
different points of the job's life.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from jobtide.events import JobProcessing, JobStatus
from jobtide.events.lifecycle_builders import POST_SCRIPT_REASON

FINAL_STATES = frozenset({"completed", "failed", "cancelled"})

_CONDOR_JOB_ID = re.compile(r"#(\d{1,15})\.\d+(?:#\d+)?\Z")
_TASK_CLUSTER = re.compile(r"#(\d{1,15})\Z")
# The states and sequence numbers that `wrap` sends.
_WRAP_STATUSES = frozenset({("running", 1), ("completed", 2), ("failed", 2)})


class _Try(NamedTuple):
    """A sort key for the tries of one job. A DAG node's retry is a new cluster."""

    # The schedd's ids started again from 1 while the DAG ran.
    is_after_wraparound: bool
    cluster: int
    has_no_cluster: bool
    # Of one cluster, the submit side's verdict outranks the worker's.
    is_from_submit_side: bool
    # The worker's count of starts. On the submit side, the sequence runs through all of them.
    attempt: int


def _try_of(event: JobStatus | JobProcessing) -> _Try:
    after_cluster = event.after_cluster if isinstance(event, JobStatus) else None
    own, task = _CONDOR_JOB_ID.search(event.job_id or ""), _TASK_CLUSTER.search(event.task_id)
    cluster = after_cluster or (int(own[1]) if own else 0)
    is_submit = event.reporter == "submit"
    return _Try(
        is_after_wraparound=task is not None and 0 < cluster < int(task[1]),
        cluster=cluster,
        has_no_cluster=after_cluster is not None,
        is_from_submit_side=is_submit,
        attempt=0 if is_submit else event.attempt or 0,
    )


class JobReports:
    """The statuses and the usage of one job's latest try."""

    __slots__ = ("_processing", "_processing_try", "_statuses", "_try")

    def __init__(self) -> None:
        self._try: _Try | None = None
        self._statuses: dict[object, JobStatus] = {}
        self._processing_try: _Try | None = None
        # By step and rank.
        self._processing: dict[tuple[str | None, int | None], JobProcessing] = {}

    def add_status(self, status: JobStatus) -> None:
        this_try = _try_of(status)
        if self._try is None or this_try > self._try:
            self._try, self._statuses = this_try, {}
        if this_try < self._try:
            return
        # Every command of a worker counts. Of a log, only its last end and its last other state.
        key = (_numbering(status), status.state in FINAL_STATES)
        slot = key if this_try.is_from_submit_side else status.id
        self._statuses[slot] = max(status, self._statuses.get(slot, status), key=_log_order)

    def add_processing(self, processing: JobProcessing) -> None:
        this_try = _try_of(processing)
        if processing.job_id is None:
            # Without the cluster, a DAG node's count of starts says nothing about its order.
            this_try = this_try._replace(attempt=0)
        if self._processing_try is None or this_try > self._processing_try:
            self._processing_try, self._processing = this_try, {}
        if this_try == self._processing_try:
            rank = processing.step, processing.rank
            known = self._processing.get(rank, processing)
            self._processing[rank] = max(processing, known, key=lambda each: (each.epoch, each.id))

    def events(self) -> list[JobStatus | JobProcessing]:
        return [*self._statuses.values(), *self._processing.values()]

    def latest_status(self) -> JobStatus | None:
        if self._try is None:
            return None
        statuses = self._statuses.values()
        if self._try.is_from_submit_side:
            return _latest_in_logs(statuses)
        # Without a count of starts, a run that was killed unseen would never be over.
        is_from_wrap = all((each.state, each.sequence) in _WRAP_STATUSES for each in statuses)
        if is_from_wrap and self._try.attempt:
            return _verdict_of_ranks(statuses)
        return max(statuses, key=_clock_order)

    def events_processed(self) -> int | None:
        """The sum over the ranks, unless a wrapper around them all gave the job's own count."""
        whole_job = self._processing.get((None, None))
        if whole_job and whole_job.events_processed is not None:
            return whole_job.events_processed
        counts = [each.events_processed for each in self._processing.values()]
        known = [count for count in counts if count is not None]
        return sum(known) if known else None


def _numbering(status: JobStatus) -> tuple[object, ...]:
    """What statuses have in common if their sequence numbers can be compared."""
    # Logs differ in whether they have the whole GlobalJobId, and fractions of a second.
    job_id = None if _CONDOR_JOB_ID.search(status.job_id) else status.job_id
    return job_id, None if status.sequence_epoch is None else status.sequence_epoch // 1


def _is_post_verdict(status: JobStatus) -> bool:
    """Whether it is a POST script's last word on a cluster, which only the DAG's own log has."""
    return status.reason == POST_SCRIPT_REASON and status.after_cluster is None


def _log_order(status: JobStatus) -> tuple[object, ...]:
    return _is_post_verdict(status), status.sequence, status.epoch, status.id


def _clock_order(status: JobStatus) -> tuple[object, ...]:
    is_final = status.state in FINAL_STATES
    numeric_id_order = len(status.job_id), status.job_id
    by_time = status.epoch, is_final, numeric_id_order, status.sequence, status.id
    return _is_post_verdict(status), *by_time


def _latest_in_logs(statuses: Iterable[JobStatus]) -> JobStatus:
    by_numbering = defaultdict(list)
    for status in statuses:
        by_numbering[_numbering(status)].append(status)
    return max(map(_latest_in_log, by_numbering.values()), key=_clock_order)


def _latest_in_log(statuses: list[JobStatus]) -> JobStatus:
    latest = max(statuses, key=_log_order)
    if latest.sequence_epoch is None:
        # These events do not show that a reporter lost its state and counted from 1 again.
        ends = [each for each in statuses if each.state in FINAL_STATES]
        return next((end for end in ends if end.epoch > latest.epoch), latest)
    return latest


def _verdict_of_ranks(statuses: Collection[JobStatus]) -> JobStatus:
    """The first failure of any rank; else running while any runs or is yet to start; else the end.

    A command that was started again in the same rank, after it had failed, replaces that failure.
    """
    starts = [each for each in statuses if each.state == "running"]
    ends = [each for each in statuses if each.state != "running"]
    last_start_by_rank = {_rank_of(each): each.epoch for each in sorted(starts, key=_clock_order)}
    failures = [
        end
        for end in ends
        if end.state == "failed"
        and (len(starts) < 2 or last_start_by_rank.get(_rank_of(end), 0) <= end.epoch)
    ]
    if failures:
        return min(failures, key=_clock_order)
    ended_ranks = defaultdict(set)
    for end in ends:
        ended_ranks[end.step].add(end.rank)
    awaits_a_rank = any(len(ended_ranks[each.step]) < (each.ranks or 0) for each in starts)
    if len(starts) > len(ends) or awaits_a_rank:
        return max(starts, key=_clock_order)
    return max(ends, key=lambda end: (end.state == "completed", _clock_order(end)))


def _rank_of(status: JobStatus) -> tuple[object, ...]:
    # The node is all that tells ranks apart in the events of an older wrapper.
    return status.step, status.rank, status.node
