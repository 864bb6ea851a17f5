"""What a consuming service implements. `consumer` runs it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from jobtide.events import Event


class Checkpoint(NamedTuple):
    """What a stage needs to carry on in another process."""

    # The offset from which replay rebuilds its state; None if it needs no replay.
    offset: int | None = None
    # A few bytes of its own, kept with the commit.
    note: str = ""


class RecordPosition(Struct, frozen=True, gc=False):
    """Where and when a record entered the log."""

    offset: int
    epoch: float
    # Whether an earlier owner of the partition handled it before the last commit.
    is_replay: bool = False


class Stage:
    """The logic and state of one partition. It gets the events in order, in one thread.

    What it returns is published. It is made when the partition is assigned, and dropped without
    notice when the partition is revoked or anything fails. Its factory may run at any time.
    """

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        """Called for each record that keeps its class's limits. It must not block.

        If it raises, the stage is dropped and health fails: see `Partition.recover`.
        """
        raise NotImplementedError

    def refused(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        """Called in place of `handle` for a record that breaks a limit, and so is a dead letter.

        Any of the event's fields may be out of range. It is for a stage that counts its input.
        """
        return ()

    def due(self) -> float | None:
        """The Unix time from which it wants `tick`, if it does. Asked after each batch."""
        return None

    def tick(self, now: float) -> Sequence[Event]:
        """Called when due, but only once the broker has confirmed the end of the log."""
        return ()

    def checkpoint(self) -> Checkpoint:
        """Asked about once a second, and committed only once all earlier output is delivered."""
        return Checkpoint()


# Takes the partition and the note of its last checkpoint.
StageFactory = Callable[[int, str], Stage]


class Topology(NamedTuple):
    """What the consumer loop runs for one service."""

    # A stage for each topic that it reads.
    stages: Mapping[str, StageFactory]
    # Delivers what the stages hold for a sink of their own. It is called after each batch and
    # before each commit, may block, and raises OutageError.
    flush: Callable[[], None] | None = None
    # Topics whose stages only check, and so are healthy without output.
    topics_without_output: frozenset[str] = frozenset()
