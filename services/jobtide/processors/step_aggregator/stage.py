"""One partition's jobs: step statistics as they change, and each job's total once a cycle."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from jobtide.bus.stage import Checkpoint, RecordPosition, Stage
from jobtide.events import Event, JobState, NodeEvent, PollEnd, Source, new_id
from jobtide.processors.step_aggregator.run_table import RunTable
from jobtide.processors.step_aggregator.runs import JobRun, RunTrigger
from jobtide.processors.step_aggregator.stored import decode_run, encode_run
from jobtide.processors.step_aggregator.totals import finished_job, job_usage
from jobtide.runtime.schedule import cycle_at
from jobtide.runtime.services import AGGREGATOR
from jobtide.runtime.settings import Settings

# How long an ended run or step waits for a node whose events come later than the others'.
_LINGER_SAMPLES = 3
# After a longer outage, the cycles before these stay a gap.
_MAX_MISSED_CYCLES = 120


class AggregatorStage(Stage):
    """The stage that merges one partition of the node watchers' events into runs.

    Once every sampling interval it sends the StepStats that have changed. Once a cycle it sends
    each job's JobUsage and a PollEnd, applies the timeouts, and saves the runs that have changed
    as JobState events. Its checkpoint's note is the last cycle that it sent.
    """

    def __init__(
        self, note: str, saved: Iterable[Event], partitions: int, settings: Settings, now: float
    ) -> None:
        self.runs = RunTable()
        self._partitions = partitions
        self._settings = settings
        self._linger_seconds = _LINGER_SAMPLES * settings.nodes.interval
        self._last_cycle = int(note) if note else None
        # A first start sends nothing for the past, whose cycles are long closed.
        self._due = 0.0 if note else now
        self._unsaved_keys: set[str] = set()
        # An ordered set of (job key, step).
        self._changed_steps: dict[tuple[str, str], None] = {}
        # The offset of the first record that the saved state lacks.
        self._replay_from: int | None = None
        self._load(saved)

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, NodeEvent)
        timestamp = position.epoch
        output = self.tick(timestamp) if timestamp >= self._due else []
        key = event.key()
        if run := self.runs.active.get(key):
            is_already_applied = position.offset <= run.offset and timestamp <= run.last_seen
            if is_already_applied:
                return output
            if run.is_followed_by(event, timestamp):
                output += self._finish(key, run, RunTrigger.NEW_RUN, timestamp)
                run = self._start_run(key, event)
        else:
            finished = self.runs.finished.get(key)
            if finished and finished.is_duplicate(event):
                return output
            run = self._start_run(key, event)
        run.offset = position.offset
        output += run.apply(event, timestamp, self._settings.nodes.stale_seconds)
        self._unsaved_keys.add(key)
        if event.step in run.steps:
            self._changed_steps[key, event.step] = None
        if self._replay_from is None:
            self._replay_from = position.offset
        return output

    def due(self) -> float:
        return self._due

    def tick(self, now: float) -> list[Event]:
        interval = self._settings.interval
        cycle = cycle_at(now, interval)
        if self._last_cycle is None:
            first_unsent = cycle
        else:
            first_unsent = cycle_at(self._last_cycle, interval) + interval
        is_new_cycle = cycle >= first_unsent
        if is_new_cycle:
            self._mark_silent_steps_changed(now)
        output = self._take_step_stats(now)
        if is_new_cycle:
            first = max(first_unsent, cycle - _MAX_MISSED_CYCLES * interval)
            for missed in range(first, cycle, interval):
                output += self._poll(missed, now=missed)
            output += self._poll(cycle, now)
            self._last_cycle = cycle
            self._forget_expired_runs(now)
            output += self._apply_timeouts(now)
            output += self._save()
        self._due = min(cycle + interval, now + self._settings.nodes.interval)
        return output

    def checkpoint(self) -> Checkpoint:
        note = "" if self._last_cycle is None else str(self._last_cycle)
        return Checkpoint(self._replay_from, note)

    def _load(self, saved: Iterable[Event]) -> None:
        runs = {
            each.job_key: decode_run(each.state)
            for each in saved
            if isinstance(each, JobState) and each.state
        }
        committed_until = 0
        if self._last_cycle is not None:
            committed_until = self._last_cycle + self._settings.interval
        for key, run in sorted(runs.items(), key=lambda item: item[1].finished_at or 0):
            self.runs.add(key, run)
            # The JobState can reach Kafka without the FinishedJob. Only a commit proves both.
            if run.finished_at is not None and run.finished_at >= committed_until:
                self.runs.advance(key, run, RunTrigger.NOT_COMMITTED)
                run.finished_at = None

    def _start_run(self, key: str, event: NodeEvent) -> JobRun:
        if finished := self.runs.finished.get(key):
            self.runs.advance(key, finished, RunTrigger.NEW_RUN)
        run = JobRun.of(event)
        self.runs.add(key, run)
        return run

    def _finish(self, key: str, run: JobRun, trigger: RunTrigger, now: float) -> list[Event]:
        """Finish an active run, and return its unsent StepStats and its FinishedJob."""
        self.runs.advance(key, run, trigger)
        self._unsaved_keys.add(key)
        output: list[Event] = []
        for step in run.steps:
            if (key, step) in self._changed_steps:
                del self._changed_steps[key, step]
                output.append(run.stats(step, now))
        # An HTCondor job's schedd knows more, and the history poller asks it.
        if run.scheduler == "slurm":
            output.append(finished_job(run, self._settings.nodes.site or "default"))
        run.finished_at = now
        run.steps.clear()
        run.step_last_seen.clear()
        return output

    def _mark_silent_steps_changed(self, now: float) -> None:
        """A node that falls silent changes its steps' statistics without an event."""
        for key, run in self.runs.active.items():
            if run.steps and run.silent_nodes(now):
                self._changed_steps |= dict.fromkeys((key, step) for step in run.steps)

    def _take_step_stats(self, now: float) -> list[Event]:
        changed, self._changed_steps = self._changed_steps, {}
        return [self.runs.active[key].stats(step, now) for key, step in changed]

    def _poll(self, cycle: int, now: float) -> list[Event]:
        poll_id = new_id()
        usages = [
            usage
            for run in self.runs.active.values()
            if (usage := job_usage(run, cycle, poll_id, now))
        ]
        source = Source(kind="nodes", name=AGGREGATOR, site="", events=len(usages))
        end = PollEnd(
            cycle=cycle,
            poll_id=poll_id,
            poller=AGGREGATOR,
            partitions=self._partitions,
            sources=(source,),
        )
        return [*usages, end]

    def _forget_expired_runs(self, now: float) -> None:
        finished = self.runs.finished

        def is_expired(key: str) -> bool:
            return now - finished[key].last_seen > self._settings.nodes.forget_seconds

        for key in list(takewhile(is_expired, finished)):
            self.runs.advance(key, finished[key], RunTrigger.EXPIRED)
            self._unsaved_keys.add(key)

    def _apply_timeouts(self, now: float) -> list[Event]:
        """Give up lost nodes, finish the runs that have no node left, and drop old steps."""
        output: list[Event] = []
        for key, run in list(self.runs.active.items()):
            if findings := run.mark_lost_nodes(now, self._settings.nodes.forget_seconds):
                output += findings
                self._unsaved_keys.add(key)
            if now - run.last_seen > self._linger_seconds and not run.has_running_nodes():
                output += self._finish(key, run, RunTrigger.ALL_NODES_DONE, now)
            else:
                self._drop_old_steps(run, now)
        return output

    def _drop_old_steps(self, run: JobRun, now: float) -> None:
        settings = self._settings.nodes
        for step, last_seen in list(run.step_last_seen.items()):
            age = now - last_seen
            if age <= self._linger_seconds:
                continue
            has_ended = all(node.has_ended for node in run.steps[step].values())
            # With step events switched off, the samples just stop.
            have_samples_stopped = settings.step_samples and age > settings.forget_seconds
            if has_ended or have_samples_stopped:
                del run.steps[step], run.step_last_seen[step]

    def _save(self) -> list[Event]:
        """A JobState for each run that has changed, and a tombstone for each one forgotten."""
        keys, self._unsaved_keys = self._unsaved_keys, set()
        self._replay_from = None
        output: list[Event] = []
        for key in keys:
            run = self.runs.get(key)
            output.append(JobState(job_key=key, state=encode_run(run) if run else None))
        return output
