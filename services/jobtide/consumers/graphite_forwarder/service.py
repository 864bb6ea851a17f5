"""Forward Metric events to carbon, at least once and under their own timestamps.

While carbon is away the points wait in the topic; with the embedded broker, in a backlog on disk.
"""

from collections.abc import Sequence
from contextlib import closing

from jobtide.bus.consumer import consume
from jobtide.bus.stage import Checkpoint, RecordPosition, Stage, Topology
from jobtide.consumers.graphite_forwarder.backlog_delivery import (
    BacklogDelivery,
    claim_backlog_folder,
)
from jobtide.consumers.graphite_forwarder.carbon import Carbon
from jobtide.consumers.graphite_forwarder.delivery import Delivery, DirectDelivery
from jobtide.events import Event, Finding, FindingKind, Metric
from jobtide.metrics.ascii_names import carbon_path
from jobtide.metrics.paths import is_storable, line
from jobtide.runtime.context import Context
from jobtide.runtime.errors import InputError


def run(context: Context) -> None:
    """Forward the metrics topic."""
    settings, health = context.settings, context.health
    graphite = settings.graphite
    if not graphite.address:
        raise InputError("no carbon is set: give --graphite HOST:PORT or graphite.address")
    carbon = Carbon(graphite.address)
    if not context.options.is_embedded:
        direct = DirectDelivery(carbon, graphite.resend_seconds, health)
        consume(context, Forwarder(direct, graphite.ascii_names).topology())
        return
    folder = claim_backlog_folder(settings)
    with closing(BacklogDelivery(carbon, folder, settings, health)) as delivery:
        delivery.start()
        consume(context, Forwarder(delivery, graphite.ascii_names).topology())
        delivery.wait_until_sent(context.stop)


class Forwarder:
    """The lines on their way to carbon from all partitions, and the offsets that are safe."""

    def __init__(self, delivery: Delivery, ascii_names: bool) -> None:
        self.delivery = delivery
        self.ascii_names = ascii_names
        self.lines: list[str] = []
        # For each partition, the offset after the last line queued, and after the last safe one.
        self.queued: dict[int, int] = {}
        self.safe: dict[int, int] = {}

    def topology(self) -> Topology:
        return Topology({"metrics": self.stage}, self.flush)

    def stage(self, partition: int, note: str) -> Stage:
        return _ForwardingStage(self, partition)

    def flush(self) -> None:
        """Hand on the queued lines. Raises OutageError."""
        lines, queued, self.lines, self.queued = self.lines, self.queued, [], {}
        for partition, offset in self.delivery.deliver(lines, queued).items():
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
        path = carbon_path(event.path, self._forwarder.ascii_names)
        if is_storable(path, event.value):
            self._forwarder.lines.append(line(path, event.value, event.cycle))
        elif not position.is_replay:
            detail = f"carbon cannot store {event.path[:300]!r} = {event.value}"
            return [Finding(cycle=event.cycle, kind=FindingKind.UNSTORABLE_METRIC, detail=detail)]
        return ()

    def due(self) -> float | None:
        return 0 if self._forwarder.delivery.findings else None

    def tick(self, now: float) -> Sequence[Event]:
        findings = self._forwarder.delivery.findings
        return [findings.popleft() for _ in range(len(findings))]

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._forwarder.safe.get(self._partition, 0))
