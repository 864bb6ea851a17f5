"""The records of one Slurm job's runs, while they wait for both the controller and the kernel.

These structs are a stored format: the JSON in a JobState's `records`. Times are the broker's.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from jobtide.events import FinishedJob, RunEnd
from jobtide.events.limits import violation
from jobtide.metrics.slurm_pairing import pair
from jobtide.metrics.slurm_records import finished_job, first_start, with_earlier_word
from jobtide.processors.step_aggregator import bounds
from jobtide.processors.step_aggregator.stored_types import Epoch

# As a `due` time: with the next cycle.
AT_ONCE = 0.0


class _Word(Struct, kw_only=True, omit_defaults=True):
    """What one source has said of a run."""

    # The first cycle from this time on sends its record. None if there is nothing to send.
    due: Epoch | None = None
    # The `start_epoch` of its published record, which fixes the key.
    published_start: Epoch | None = None
    sent_at: Epoch | None = None


class _ControllerWord(_Word, kw_only=True, omit_defaults=True):
    end: RunEnd


class _KernelWord(_Word, kw_only=True, omit_defaults=True):
    part: FinishedJob


class JobRecords(Struct):
    """Both sources' words under one job key. They are paired afresh whenever one is added.

    A run that the controller has told of is first published under the controller's start, as the
    poller would do alone. One whose wait ends without that keeps the kernel's start for good.
    """

    last_seen: Epoch = 0
    controller: list[_ControllerWord] = field(default_factory=list)
    kernel: list[_KernelWord] = field(default_factory=list)

    def add_end(self, end: RunEnd, due: float) -> None:
        """Take in the controller's word. `due` is the end of its wait for the kernel's."""
        before = self._parts_by_run()
        word = next((each for each in self.controller if each.end.run_id() == end.run_id()), None)
        if word is None:
            word = _ControllerWord(end=end)
            self.controller.append(word)
        word.end = with_earlier_word(end, word.end)
        if word.published_start is None:
            word.published_start = end.record_start_epoch
        has_parts = bool(self._parts_by_run()[end.run_id()])
        if has_parts or not end.is_written:
            must_wait = not has_parts and end.start_epoch and word.published_start is None
            word.due = min(due, word.due or due) if must_wait else AT_ONCE
        self._resend_changed(before)

    def has_part(self, start_epoch: float) -> bool:
        return any(each.part.start_epoch == start_epoch for each in self.kernel)

    def add_part(self, part: FinishedJob, due: float | None, is_published: bool) -> None:
        """Take in the kernel's word. `is_published` says that it was, before it came here."""
        before = self._parts_by_run()
        word = next((w for w in self.kernel if w.part.start_epoch == part.start_epoch), None)
        if word is None:
            word = _KernelWord(
                part=part, published_start=part.start_epoch if is_published else None
            )
            self.kernel.append(word)
        word.part = part
        word.due = due if due is None or word.published_start is None else AT_ONCE
        self._resend_changed(before)

    def due(self) -> float | None:
        return min((each.due for each in self._words() if each.due is not None), default=None)

    def take_due(self, cycle: float, now: float) -> list[FinishedJob]:
        """The records to publish in this cycle."""
        owners = self._owners()
        records = []
        for index, word in enumerate(self.controller):
            own = [each for each, n in zip(self.kernel, owners, strict=True) if n == index]
            for each in own:
                each.due = None
            if word.due is not None and word.due <= cycle:
                if word.published_start is None:
                    word.published_start = self._first_start(word, own)
                parts = [each.part for each in own]
                records.append(finished_job(word.end, parts, word.published_start))
                word.due, word.sent_at = None, now
        taken = {round(each) for each in self._controller_starts()}
        for alone in self.kernel:
            if alone.due is not None and alone.due <= cycle:
                alone.due = None
                # It must not replace a record that has the controller's word.
                if round(alone.part.start_epoch or 0) not in taken:
                    alone.published_start, alone.sent_at = alone.part.start_epoch, now
                    records.append(alone.part)
        return records

    def resend_since(self, epoch: float) -> None:
        """The state can reach Kafka without the records. Only a commit proves both."""
        for word in self._words():
            if word.sent_at is not None and word.sent_at >= epoch:
                word.due = AT_ONCE

    def encode(self) -> bytes:
        """The stored form. Beyond its bounds, the oldest words are forgotten first."""
        while True:
            data = msgspec.json.encode(self)
            words = len(self.controller) + len(self.kernel)
            if len(data) <= bounds.MAX_RECORDS_BYTES and words <= bounds.MAX_RECORD_WORDS:
                return data
            # Words that still wait stay, unless they alone are too large.
            oldest = min(self._words(), key=lambda each: (each.due is not None, _end_epoch(each)))
            if oldest.due is not None and len(data) <= bounds.MAX_RECORDS_BYTES:
                return data
            self.controller = [each for each in self.controller if each is not oldest]
            self.kernel = [each for each in self.kernel if each is not oldest]

    def violation(self) -> str | None:
        """Which limit of an event it breaks, if any."""
        events = [*(each.end for each in self.controller), *(each.part for each in self.kernel)]
        return next(filter(None, map(violation, events)), None)

    def _words(self) -> Iterator[_ControllerWord | _KernelWord]:
        yield from self.controller
        yield from self.kernel

    def _owners(self) -> list[int | None]:
        return pair([each.part for each in self.kernel], [each.end for each in self.controller])

    def _parts_by_run(self) -> dict[object, list[FinishedJob]]:
        parts: dict[object, list[FinishedJob]] = {w.end.run_id(): [] for w in self.controller}
        for word, index in zip(self.kernel, self._owners(), strict=True):
            if index is not None:
                parts[self.controller[index].end.run_id()].append(word.part)
        return parts

    def _resend_changed(self, before: dict[object, list[FinishedJob]]) -> None:
        after = self._parts_by_run()
        for word in self.controller:
            if after[word.end.run_id()] != before.get(word.end.run_id(), []):
                word.due = AT_ONCE

    def _controller_starts(self) -> list[float]:
        return [w.published_start for w in self.controller if w.published_start is not None]

    def _first_start(self, word: _ControllerWord, own: list[_KernelWord]) -> float:
        taken = self._controller_starts()
        published = (each.published_start for each in own if each.published_start is not None)
        free = [start for start in published if start not in taken]
        if free:
            return min(free)
        taken += [each.published_start for each in self.kernel if each.published_start is not None]
        return first_start(word.end, taken)


def _end_epoch(word: _ControllerWord | _KernelWord) -> float:
    return word.end.end_epoch if isinstance(word, _ControllerWord) else word.part.end_epoch


def decode_records(data: bytes) -> JobRecords:
    """Raises ValueError if the data is not stored records."""
    try:
        return msgspec.json.decode(data, type=JobRecords)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
