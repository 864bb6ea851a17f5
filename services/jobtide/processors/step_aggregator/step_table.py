"""The steps of one run, in bounded memory.

A step has counters for each node on which it runs. Once it has ended there, they can be folded
into the step's totals, and one bit is left to recognise that node's duplicates.
"""

from collections.abc import Collection, Iterator
from itertools import chain, islice

from msgspec import Struct, field

from jobtide.events import NodeEvent
from jobtide.processors.step_aggregator import bounds
from jobtide.processors.step_aggregator.allocations import silence_seconds
from jobtide.processors.step_aggregator.step_totals import StepTotals
from jobtide.processors.step_aggregator.steps import StepOnNode

# Steps with a higher number, or with a name, are forgotten without a trace.
_MAX_STEP_NUMBER = 999_999
# About what one step's totals take in a stored run.
_TOTALS_BYTES = 350


class Step(Struct):
    """One step across its nodes."""

    # The broker's time of its last event.
    last_seen: float
    nodes: dict[str, StepOnNode] = field(default_factory=dict)
    # How many of `nodes` have not ended.
    running: int = 0
    # Of the nodes that are not in `nodes`, and a bit for each of them.
    folded: StepTotals | None = None
    folded_bits: int = 0

    def silent_nodes(self, silent_in_run: Collection[str]) -> set[str]:
        if not (silent_in_run and self.running):
            return set()
        nodes = self.nodes.items()
        return {name for name, node in nodes if name in silent_in_run and not node.has_ended}

    def totals(self, silent_nodes: Collection[str] = ()) -> StepTotals:
        if self.nodes:
            return StepTotals.of(self.nodes, silent_nodes).plus(self.folded)
        assert self.folded is not None, "a step is made with a node"
        return self.folded


class ForgottenSteps(Struct, array_like=True):
    """The ended steps whose totals were dropped. It is a stored format."""

    # A bit for each step number.
    bits: bytearray = field(default_factory=bytearray)
    last_epoch: float = 0

    def add(self, name: str, epoch: float) -> None:
        if (number := _number_of(name)) is not None:
            self.bits.extend(bytes(max(number // 8 + 1 - len(self.bits), 0)))
            self.bits[number // 8] |= 1 << number % 8
            self.last_epoch = max(self.last_epoch, epoch)

    def covers(self, name: str, event: NodeEvent) -> bool:
        """Whether the event is of such a step, whose statistics it could only make worse."""
        number = _number_of(name)
        if number is None or number // 8 >= len(self.bits):
            return False
        is_old = event.epoch <= self.last_epoch + silence_seconds(event.interval_seconds)
        return is_old and bool(self.bits[number // 8] >> number % 8 & 1)


class StepTable:
    """A run's steps by name. Its attributes are for reading only."""

    __slots__ = ("changed", "ended", "forgotten", "node_bits", "running", "step_nodes")

    def __init__(
        self, nodes: Collection[str] = (), forgotten: ForgottenSteps | None = None
    ) -> None:
        """`nodes` are the keys of `node_bits` in an earlier process."""
        self.running: dict[str, Step] = {}
        # In the order in which they ended.
        self.ended: dict[str, Step] = {}
        # An ordered set of the steps whose statistics have not been sent.
        self.changed: dict[str, None] = {}
        # Each node's place in `Step.folded_bits`.
        self.node_bits = {node: place for place, node in enumerate(nodes)}
        self.forgotten = forgotten
        # The sum over the steps of their `nodes`.
        self.step_nodes = 0

    def __iter__(self) -> Iterator[tuple[str, Step]]:
        return chain(self.ended.items(), self.running.items())

    def get(self, name: str) -> Step | None:
        return self.running.get(name) or self.ended.get(name)

    def add(self, name: str, step: Step) -> None:
        """Add a step under a name that has none."""
        step.running = sum(not node.has_ended for node in step.nodes.values())
        self.step_nodes += len(step.nodes)
        (self.running if step.running else self.ended)[name] = step

    def apply(self, name: str, event: NodeEvent, timestamp: float) -> bool:
        """Take in an event of a step. False if it is left out because of a bound."""
        step = self.get(name)
        if step is None:
            if self.forgotten and self.forgotten.covers(name, event):
                return False
            step = Step(timestamp)
        node = step.nodes.get(event.node)
        if node is None and step.folded and self._is_folded(step, event.node):
            if event.created_epoch <= step.folded.epoch:
                self._raise_peaks(name, step, event)
                return True
            # The step was made anew after its end.
            step.folded, step.folded_bits = None, 0
        was_running = node is not None and not node.has_ended
        is_added = node is None
        if node is None or event.created_epoch > node.created_epoch:
            node = StepOnNode(event.created_epoch)
        node.apply(event)
        if is_added and not node.has_ended and self.step_nodes >= bounds.MAX_STEP_NODES:
            if not (step.nodes or step.folded):
                self._remove(name)
            return False
        step.nodes[event.node] = node
        self.step_nodes += is_added
        step.running += (not node.has_ended) - was_running
        step.last_seen = timestamp
        if node.has_ended and self.step_nodes > bounds.FOLD_FROM_STEP_NODES:
            self._fold(step, [event.node])
        (self.ended if step.running else self.running).pop(name, None)
        (self.running if step.running else self.ended)[name] = step
        self.changed[name] = None
        return True

    def take_changed(self) -> list[str]:
        changed, self.changed = self.changed, {}
        return list(changed)

    def mark_changed_on(self, silent_nodes: Collection[str]) -> None:
        """A node that falls silent changes its steps' statistics without an event."""
        for name, step in self.running.items():
            if step.silent_nodes(silent_nodes):
                self.changed[name] = None

    def mark_changed_since(self, timestamp: float) -> None:
        """For steps that were loaded. One of which only the peaks were saved is left as it is."""
        for name, step in self:
            if step.last_seen >= timestamp and (step.nodes or step.folded_bits):
                self.changed[name] = None

    def absorb(self, other: "StepTable") -> None:
        """Take over the steps of another part of the same run."""
        for name, theirs in other:
            ours = self._remove(name) or Step(theirs.last_seen)
            folded = [node for node in other.node_bits if other._is_folded(theirs, node)]
            if not any(node in ours.nodes or self._is_folded(ours, node) for node in folded):
                ours.folded = theirs.folded.plus(ours.folded) if theirs.folded else ours.folded
                ours.folded_bits |= self._bits_of(folded)
            for node, counters in theirs.nodes.items():
                if not self._is_folded(ours, node):
                    ours.nodes[node] = counters
            ours.last_seen = max(ours.last_seen, theirs.last_seen)
            self.add(name, ours)
        self.changed = {name: None for name, _ in self}

    def is_crowded(self) -> bool:
        """Whether so many steps have ended that `trim` cannot wait for the end of the cycle."""
        return len(self.ended) > 2 * bounds.MAX_ENDED_STEPS

    def drop_running(self, seen_before: float, silent_nodes: Collection[str]) -> None:
        """Drop the steps whose samples have stopped with no end, on nodes that still report."""
        for name, step in list(self.running.items()):
            if step.last_seen < seen_before and not step.silent_nodes(silent_nodes):
                self._remove(name)

    def fold_ended(self, seen_before: float) -> None:
        """Fold the steps that ended before that time, and in a large table all that can be."""
        is_large = self.step_nodes > bounds.FOLD_FROM_STEP_NODES
        for _, step in self if is_large else self.ended.items():
            if step.running < len(step.nodes) and (is_large or step.last_seen < seen_before):
                self._fold(step, [name for name, node in step.nodes.items() if node.has_ended])

    def trim(self, complete_before: float, late_before: float, late_seconds: float) -> None:
        """Forget the ended steps that no node can add to, and the oldest ones beyond the bound.

        Every known node has reported up to `complete_before`. A step that came `late_seconds`
        late is from a spool, and waits until `late_before` for the spools of unknown nodes.
        """
        each_bytes = _TOTALS_BYTES + len(self.node_bits) // 6
        most = min(bounds.MAX_ENDED_STEPS, bounds.MAX_ENDED_STEP_BYTES // each_bytes)
        spare = max(len(self.ended) - bounds.MIN_ENDED_STEPS, 0)
        for name, step in list(islice(self.ended.items(), spare)):
            epoch = step.totals().epoch
            is_late = step.last_seen - epoch > late_seconds
            is_awaited = step.last_seen >= complete_before or (
                is_late and step.last_seen >= late_before
            )
            if len(self.ended) > most or not is_awaited:
                self._remove(name)
                self.forgotten = self.forgotten or ForgottenSteps()
                self.forgotten.add(name, epoch)

    def _remove(self, name: str) -> Step | None:
        step = self.running.pop(name, None) or self.ended.pop(name, None)
        self.changed.pop(name, None)
        if step:
            self.step_nodes -= len(step.nodes)
        return step

    def _is_folded(self, step: Step, node: str) -> bool:
        place = self.node_bits.get(node)
        return place is not None and bool(step.folded_bits >> place & 1)

    def _bits_of(self, nodes: list[str]) -> int:
        return sum(1 << self.node_bits.setdefault(node, len(self.node_bits)) for node in nodes)

    def _fold(self, step: Step, nodes: list[str]) -> None:
        step.folded = StepTotals.of({node: step.nodes.pop(node) for node in nodes}).plus(
            step.folded
        )
        step.folded_bits |= self._bits_of(nodes)
        self.step_nodes -= len(nodes)
        if not step.nodes:
            # An emptied dict keeps its size.
            step.nodes = {}

    def _raise_peaks(self, name: str, step: Step, event: NodeEvent) -> None:
        """Take in a duplicate or late event of a node that is folded."""
        node = StepOnNode(event.created_epoch)
        node.apply(event)
        folded = StepTotals.of({event.node: node}).only_peaks().plus(step.folded)
        if step.folded and folded.peaks != step.folded.peaks:
            step.folded = folded
            self.changed[name] = None


def _number_of(step: str) -> int | None:
    is_number = step.isascii() and step.isdecimal() and len(step) <= len(str(_MAX_STEP_NUMBER))
    return int(step) if is_number else None
