"""Two processes that keep polling under one name, of which only one may count."""

from dataclasses import dataclass, field

from jobtide.events import PollEnd
from jobtide.events.observations import PROCESS_ID_CHARS

_MAX_POLLERS = 100
_MAX_POLLS = 10
# A restart or a rolling update gives two polls in no more cycles than this.
_OVERLAP_CYCLES = 2


@dataclass
class _LatestCycle:
    """One poller's latest cycle."""

    number: int
    # For how many cycles in a row before this one there was more than one poll.
    doubled_before: int = 0
    # The processes that polled in the cycle before, and the one that alone counts in this.
    processes_before: frozenset[str] = frozenset()
    chosen: str | None = None
    poll_ids: set[str] = field(default_factory=set)

    def following(self, number: int) -> "_LatestCycle":
        processes = frozenset(poll_id[:PROCESS_ID_CHARS] for poll_id in self.poll_ids)
        doubled = self.doubled_before + 1 if len(self.poll_ids) > 1 else 0
        # An older poller's ids are all random, so its process cannot be recognised.
        is_settled = doubled >= _OVERLAP_CYCLES and processes == self.processes_before
        return _LatestCycle(number, doubled, processes, min(processes) if is_settled else None)


class Twins:
    """Picks the same one of such processes in each cycle and each partition.

    If they took turns, and polled different pools of one name, each would end the other's series.
    """

    def __init__(self) -> None:
        self._latest: dict[str, _LatestCycle] = {}

    def hear(self, end: PollEnd) -> bool:
        """Note a poll's end. True if it shows that two processes keep using its poller's name."""
        latest = self._latest.get(end.poller) or _LatestCycle(end.cycle)
        if latest.number != end.cycle:
            latest = latest.following(end.cycle)
        if end.poller in self._latest or len(self._latest) < _MAX_POLLERS:
            self._latest[end.poller] = latest
        if len(latest.poll_ids) < _MAX_POLLS:
            latest.poll_ids.add(end.poll_id)
        return len(latest.poll_ids) > 1 and latest.doubled_before >= _OVERLAP_CYCLES

    def is_refused(self, end: PollEnd) -> bool:
        """Whether the end that was just heard is of a process that does not count."""
        latest = self._latest.get(end.poller)
        return latest is not None and latest.chosen not in (None, end.poll_id[:PROCESS_ID_CHARS])
