"""Reading slurmdbd in windows of time, from a cursor."""

from msgspec import Struct

# A record can reach slurmdbd this long after its job has ended, or after slurmdbd has returned.
OVERLAP_SECONDS = 600
_FIRST_WINDOW_SECONDS, _MIN_WINDOW_SECONDS, _MAX_WINDOW_SECONDS = 3600, 60, 7 * 86400
# A window grows while it has fewer runs than this, and shrinks if it has four times as many.
_WINDOW_RUNS = 2500


class Window:
    """The length of time to ask for in one call, so that an answer stays small and in time."""

    def __init__(self) -> None:
        self.seconds = _FIRST_WINDOW_SECONDS

    def note_answer(self, runs: int) -> None:
        if runs < _WINDOW_RUNS:
            self.seconds = min(2 * self.seconds, _MAX_WINDOW_SECONDS)
        elif runs > 4 * _WINDOW_RUNS:
            self.seconds = max(self.seconds // 2, _MIN_WINDOW_SECONDS)

    def note_failure(self) -> None:
        self.seconds = max(self.seconds // 4, _MIN_WINDOW_SECONDS)


class Cursor(Struct):
    """How far the ends of one cluster have been published. It is the poller's state file."""

    # The runs that ended before this Unix time are in the history topic. None before the backfill.
    epoch: int | None = None
    # When slurmdbd last answered.
    answered_epoch: int | None = None
    # After a silence, what has ended since `reread_from` is read once more at `reread_at`.
    reread_from: int | None = None
    reread_at: int | None = None
    # Without slurmdbd: the time of the controller's last answer whose ends were all published.
    controller_epoch: int | None = None
    # Without slurmdbd: the start of a gap that no record has told of yet.
    gap_since_epoch: int | None = None


class Sweep:
    """Which window to read next. It is ahead of the cursor until the records are in Kafka.

    The controller queues its records while slurmdbd is away, and hands them over after it has
    returned. The poller's own silence can hide such an outage, so any silence leads to a reread.
    """

    def __init__(self, cursor: Cursor, backfill_from: int, interval: int) -> None:
        self._cursor = cursor
        self._silence_seconds = max(OVERLAP_SECONDS // 2, 2 * interval)
        self._window = Window()
        # A backfill has no overlap, since it would reach further back than it was asked to.
        self._earliest = backfill_from if cursor.epoch is None else 0
        if cursor.epoch is None:
            cursor.epoch = backfill_from
        # The runs that ended before it have been read.
        self.position = cursor.epoch

    def begin_round(self, now: int) -> None:
        cursor = self._cursor
        # A clock that was ahead must not leave the cursor in the future.
        self.position = min(self.position, now)
        if cursor.reread_from is not None and now >= (cursor.reread_at or 0):
            self.position = min(self.position, cursor.reread_from)
            cursor.reread_from = cursor.reread_at = None

    def next_window(self, now: int, is_first: bool) -> tuple[int, int]:
        """Its start and its end. The first of a round overlaps what has been read."""
        since = self.position - OVERLAP_SECONDS if is_first else self.position
        return max(since, self._earliest, 0), min(self.position + self._window.seconds, now + 1)

    def note_answer(self, until: int, runs: int, now: int) -> None:
        cursor = self._cursor
        if cursor.answered_epoch and now - cursor.answered_epoch > self._silence_seconds:
            cursor.reread_from = min(self.position, cursor.reread_from or self.position)
            cursor.reread_at = now + OVERLAP_SECONDS
        cursor.answered_epoch, self.position = now, until
        self._window.note_answer(runs)

    def note_failure(self) -> None:
        self._window.note_failure()

    def earliest_needed(self) -> int:
        """No run that ended before this will be read again."""
        return min(self.position, self._cursor.reread_from or self.position) - OVERLAP_SECONDS
