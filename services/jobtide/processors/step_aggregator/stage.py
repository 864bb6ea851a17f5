"""One partition's jobs: step statistics as they change, and each job's total once a cycle."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import msgspec

from jobtide.bus.stage import Checkpoint, RecordPosition, Stage
from jobtide.events import Event, FindingKind, JobState, NodeEvent, PollEnd, Source, new_id
from jobtide.processors.step_aggregator.runs import Run
from jobtide.runtime.schedule import cycle_at
from jobtide.runtime.settings import AGGREGATOR, Settings

# How long what has ended is kept, for a node whose events come later than the others'.
_LINGER_SAMPLES = 3
# After a longer outage, the cycles before these stay a gap.
_MAX_MISSED_CYCLES = 120


class AggregatorStage(Stage):
    def __init__(
        self, note: str, saved: Iterable[Event], partitions: int, settings: Settings, now: float
    ) -> None:
        self.runs: dict[str, Run] = {}
        # Oldest first. Without them, a late copy of a sample would bring its job back to life.
        self._finished: dict[str, Run] = {}
        self._partitions = partitions
        self._settings = settings
        self._linger_seconds = _LINGER_SAMPLES * settings.nodes.interval
        self._last_cycle = int(note) if note else None
        # A first start leaves the past alone: its cycles are long closed.
        self._due = 0.0 if note else now
        self._unsaved: set[str] = set()
        self._changed_steps: dict[tuple[str, str], None] = {}
        # The first record that the saved state lacks.
        self._replay_from: int | None = None
        self._load(saved)

    def _load(self, saved: Iterable[Event]) -> None:
        runs = {
            each.job_key: msgspec.json.decode(each.state, type=Run)
            for each in saved
            if isinstance(each, JobState) and each.state
        }
        committed = 0 if self._last_cycle is None else self._last_cycle + self._settings.interval
        for key, run in sorted(runs.items(), key=lambda item: item[1].finished_epoch or 0):
            # The state can reach Kafka without the FinishedJob: only a commit vouches for both.
            is_done = run.finished_epoch is not None and run.finished_epoch < committed
            if not is_done:
                run.finished_epoch = None
            (self._finished if is_done else self.runs)[key] = run

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, NodeEvent)
        output = self.tick(position.epoch) if position.epoch >= self._due else []
        key = event.key()
        run = self.runs.get(key)
        if run and position.offset <= run.offset and position.epoch <= run.heard:
            return output
        if run and run.is_followed_by(event, position.epoch):
            output += self._finish(key, position.epoch)
            run = None
        elif run is None and key in self._finished and self._finished[key].has_passed(event):
            return output
        if run is None:
            self._finished.pop(key, None)
            run = self.runs[key] = Run.of(event)
        run.offset = position.offset
        output += run.apply(event, position.epoch, self._settings.nodes.stale_seconds)
        self._unsaved.add(key)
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
        last = (
            cycle - interval if self._last_cycle is None else cycle_at(self._last_cycle, interval)
        )
        output: list[Event] = []
        if cycle > last:
            self._note_silence(now)
        output += self._step_stats(now)
        if cycle > last:
            first = max(last + interval, cycle - _MAX_MISSED_CYCLES * interval)
            for number in range(first, cycle + 1, interval):
                output += self._poll(number, now if number == cycle else number)
            self._last_cycle = cycle
            output += self._forget(now)
            output += self._save()
        self._due = min(cycle + interval, now + self._settings.nodes.interval)
        return output

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self._replay_from, "" if self._last_cycle is None else str(self._last_cycle)
        )

    def _note_silence(self, now: float) -> None:
        for key, run in self.runs.items():
            if run.steps and run.silent_nodes(now):
                self._changed_steps |= dict.fromkeys((key, step) for step in run.steps)

    def _step_stats(self, now: float) -> list[Event]:
        changed, self._changed_steps = self._changed_steps, {}
        return [self.runs[key].stats(step, now) for key, step in changed]

    def _poll(self, cycle: int, now: float) -> list[Event]:
        poll_id = new_id()
        usages = [usage for run in self.runs.values() if (usage := run.usage(cycle, poll_id, now))]
        source = Source(kind="nodes", name=AGGREGATOR, site="", events=len(usages))
        end = PollEnd(
            cycle=cycle,
            poll_id=poll_id,
            poller=AGGREGATOR,
            partitions=self._partitions,
            sources=(source,),
        )
        return [*usages, end]

    def _forget(self, now: float) -> Iterator[Event]:
        forget_seconds = self._settings.nodes.forget_seconds
        for key in list(
            takewhile(lambda key: self._age(key, now) > forget_seconds, self._finished)
        ):
            del self._finished[key]
            self._unsaved.add(key)
        for key, run in list(self.runs.items()):
            for node, stay in run.stays.items():
                if not stay.has_ended and stay.is_lost(now, forget_seconds):
                    stay.has_ended = True
                    self._unsaved.add(key)
                    yield run.finding(
                        FindingKind.NODE_LOST,
                        f"{node} has been silent for {now - stay.heard:.0f} s",
                    )
            if run.has_ended() and now - run.heard > self._linger_seconds:
                yield from self._finish(key, now)
                continue
            for step, heard in list(run.step_heard.items()):
                is_over = all(node.has_ended for node in run.steps[step].values())
                # With step events switched off, the samples just stop.
                is_gone = now - heard > forget_seconds and self._settings.nodes.step_samples
                if now - heard > self._linger_seconds and (is_over or is_gone):
                    del run.steps[step], run.step_heard[step]

    def _age(self, key: str, now: float) -> float:
        return now - self._finished[key].heard

    def _finish(self, key: str, now: float) -> list[Event]:
        run = self.runs.pop(key)
        self._unsaved.add(key)
        changed = [step for step in run.steps if self._changed_steps.pop((key, step), 0) is None]
        output: list[Event] = [run.stats(step, now) for step in changed]
        # An HTCondor job's schedd knows more, and the history poller asks it.
        if run.scheduler == "slurm":
            output.append(run.finished(self._settings.nodes.site or "default"))
        run.finished_epoch, run.steps, run.step_heard = now, {}, {}
        self._finished[key] = run
        return output

    def _save(self) -> list[Event]:
        keys, self._unsaved, self._replay_from = self._unsaved, set(), None
        runs = {key: self.runs.get(key) or self._finished.get(key) for key in keys}
        return [
            JobState(job_key=key, state=msgspec.json.encode(run) if run else None)
            for key, run in runs.items()
        ]
