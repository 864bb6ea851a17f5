"""What one partition has received of the polls and cycles that it has not closed yet."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from jobtide.events import Observation, PollEnd, Source, SourceKey

# About what an open cycle takes in memory without any events.
_CYCLE_BYTES = 4096
_MAX_REFUSED_POLLS = 1000


@dataclass
class ReceivedPoll:
    """What one partition has received of one poll."""

    # The observations by source and identity, so that a repeated delivery counts once.
    events: defaultdict[SourceKey, dict[Hashable, Observation]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    end: PollEnd | None = None
    # How many observations of each source became dead letters.
    refused: dict[SourceKey, int] = field(default_factory=dict)
    # Whether it was found complete. Whatever comes for it after that is a repeat.
    is_sealed: bool = False
    packed: bytes = b""

    def arrived(self, source: Source) -> int:
        return len(self.events[source.key()])

    def has_all(self, source: Source) -> bool:
        """Whether as many events of the source came as the poll's end counts."""
        return 0 <= source.events - self.arrived(source) <= self.refused.get(source.key(), 0)

    def is_complete(self) -> bool:
        return self.end is not None and all(map(self.has_all, self.end.sources))

    def pack(self) -> None:
        """Compress a sealed poll that has to wait, to about a twentieth of its size."""
        if not self.packed:
            self.packed = zlib.compress(pickle.dumps(self.events), 1)
            self.events.clear()

    def unpack(self) -> None:
        if self.packed:
            self.events, self.packed = pickle.loads(zlib.decompress(self.packed)), b""


@dataclass
class OpenCycle:
    """What one partition has received of one cycle."""

    first_offset: int
    # The timestamp of its first record, or its own time if that is later.
    opened: float
    # By poll id.
    polls: defaultdict[str, ReceivedPoll] = field(default_factory=lambda: defaultdict(ReceivedPoll))
    # The poll that counts for each poller, which is its first complete one.
    chosen: dict[str, ReceivedPoll] = field(default_factory=dict)
    packed_bytes: int = _CYCLE_BYTES

    def pack(self) -> None:
        """Compress the complete polls."""
        for poll in self.chosen.values():
            poll.pack()
        self.packed_bytes = _CYCLE_BYTES + sum(len(poll.packed) for poll in self.chosen.values())


@dataclass
class _RefusedOfPoll:
    first_offset: int
    # The hashes of their identities, by source.
    sources: defaultdict[SourceKey, set[int]] = field(default_factory=lambda: defaultdict(set))


class RefusedObservations:
    """The observations that broke a limit. They are kept apart, so that a stray opens no cycle."""

    def __init__(self) -> None:
        # By cycle and poll id.
        self._polls: dict[tuple[int, str], _RefusedOfPoll] = {}

    def add(self, event: Observation, offset: int) -> None:
        poll = self._polls.setdefault((event.cycle, event.poll_id), _RefusedOfPoll(offset))
        poll.sources[event.source()].add(hash(event.identity()))
        if len(self._polls) > _MAX_REFUSED_POLLS:
            del self._polls[next(iter(self._polls))]

    def counts(self, end: PollEnd) -> dict[SourceKey, int]:
        poll = self._polls.get((end.cycle, end.poll_id))
        return {key: len(each) for key, each in poll.sources.items()} if poll else {}

    def forget_up_to(self, cycle: int) -> None:
        self._polls = {key: poll for key, poll in self._polls.items() if key[0] > cycle}

    def first_offsets(self) -> list[int]:
        return [poll.first_offset for poll in self._polls.values()]
