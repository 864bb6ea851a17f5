"""Forward Metric events to carbon, at least once and under their own timestamps.

Carbon acknowledges nothing, and what is in its cache dies with it. So offsets are committed only
`resend_seconds` after their lines were sent, and any lost connection starts over from the commit.
"""

import time
from collections import deque
from collections.abc import Sequence

from jobtide.bus.consumer import consume
from jobtide.bus.stage import Checkpoint, RecordPosition, Stage, Topology
from jobtide.consumers.graphite_forwarder.carbon import Carbon, UnreachableError
from jobtide.events import Event, Finding, FindingKind, Metric
from jobtide.metrics.paths import is_storable, line
from jobtide.runtime.context import Context
from jobtide.runtime.errors import InputError
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Settings


def run(context: Context) -> None:
    """Forward the metrics topic."""
    forwarder = Forwarder(context.settings, context.health)
    consume(context, Topology({"metrics": forwarder.stage}, forwarder.flush))


class Forwarder:
    """The lines on their way to carbon from all partitions, and the offsets that are safe."""

    def __init__(self, settings: Settings, health: Health) -> None:
        if not settings.graphite.address:
            raise InputError("no carbon is set: give --graphite HOST:PORT or graphite.address")
        self._carbon = Carbon(settings.graphite.address)
        self._resend_seconds = settings.graphite.resend_seconds
        self._health = health
        self.lines: list[str] = []
        # For each partition, the offset after the last line queued, and after the last safe one.
        self.queued: dict[int, int] = {}
        self.safe: dict[int, int] = {}
        self._sent: deque[tuple[float, dict[int, int]]] = deque()

    def stage(self, partition: int, note: str) -> Stage:
        return _ForwardingStage(self, partition)

    def flush(self) -> None:
        """Send the queued lines. Raises OutageError."""
        lines, queued, self.lines, self.queued = self.lines, self.queued, [], {}
        try:
            self._carbon.send("".join(lines).encode())
        except UnreachableError:
            # The wait starts anew once they are resent. Not so when an idle connection was merely
            # closed, as balancers do: each resend would then grow by a cycle.
            self._sent.clear()
            raise
        now = time.monotonic()
        if lines:
            self._health.counters["lines_sent"] += len(lines)
            self._health.delivered("output from metrics")
        if queued:
            self._sent.append((now, queued))
        while self._sent and now - self._sent[0][0] >= self._resend_seconds:
            for partition, offset in self._sent.popleft()[1].items():
                self.safe[partition] = max(offset, self.safe.get(partition, 0))


class _ForwardingStage(Stage):
    """Queues one partition's points with the forwarder."""

    def __init__(self, forwarder: Forwarder, partition: int) -> None:
        self._forwarder = forwarder
        self._partition = partition
        forwarder.safe.pop(partition, None)

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, Metric)
        self._forwarder.queued[self._partition] = position.offset + 1
        if is_storable(event.path, event.value):
            self._forwarder.lines.append(line(event.path, event.value, event.cycle))
        elif not position.is_replay:
            detail = f"carbon cannot store {event.path[:300]!r} = {event.value}"
            return [Finding(cycle=event.cycle, kind=FindingKind.UNSTORABLE_METRIC, detail=detail)]
        return ()

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._forwarder.safe.get(self._partition, 0))
