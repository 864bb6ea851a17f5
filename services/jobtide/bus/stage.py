"""What a consuming service implements. `consumer` runs it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jobtide.events import Event


class Checkpoint(NamedTuple):
    """What a stage needs to carry on in another process."""

    # The offset from which replay rebuilds its state; None if it needs no replay.
    offset: int | None = None
    # A few bytes of its own, kept with the commit.
    note: str = ""


class RecordPosition(NamedTuple):
    """Where and when a record entered the log."""

    offset: int
    epoch: float
    # Whether an earlier owner of the partition handled it before the last commit.
    is_replay: bool = False


class Stage:
    """The state of one partition, fed its events in order. What it returns is published."""

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        raise NotImplementedError

    def due(self) -> float | None:
        """The Unix time from which it wants `tick`."""
        return None

    def tick(self, now: float) -> Sequence[Event]:
        """Called when due, but only once the broker has confirmed the end of the log."""
        return ()

    def checkpoint(self) -> Checkpoint:
        """Committed only after all that the stage has returned so far is delivered."""
        return Checkpoint()


# Takes the partition and the note of its last checkpoint.
StageFactory = Callable[[int, str], Stage]


class Service(NamedTuple):
    # A stage for each topic that it reads.
    stages: Mapping[str, StageFactory]
    # Delivers what the stages hold for a sink of its own. Raises OutageError.
    settle: Callable[[], None] | None = None
    # Topics whose stages only check, and so are healthy without output.
    quiet: frozenset[str] = frozenset()
