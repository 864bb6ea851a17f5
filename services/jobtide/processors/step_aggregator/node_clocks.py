"""The finding for a node whose clock is ahead. One that is behind looks like a late spool."""

from jobtide.events import Finding, FindingKind, NodeEvent

_MAX_AHEAD_SECONDS = 60
_REPEAT_SECONDS = 3600
_MAX_NODES = 10_000


class NodeClocks:
    """Compares the events' times with the broker's, and reports each node once an hour."""

    def __init__(self) -> None:
        self._reported: set[str] = set()
        self._repeat_at = 0.0

    def findings(self, event: NodeEvent, timestamp: float) -> list[Finding]:
        if (ahead := event.epoch - timestamp) <= _MAX_AHEAD_SECONDS:
            return []
        if timestamp >= self._repeat_at:
            self._reported.clear()
            self._repeat_at = timestamp + _REPEAT_SECONDS
        node = event.node[:300]
        if node in self._reported or len(self._reported) >= _MAX_NODES:
            return []
        self._reported.add(node)
        detail = (
            f"the clock of node {node} is {ahead:.0f} s ahead of the broker's, "
            "so its jobs' start and end times are wrong"
        )
        return [Finding(kind=FindingKind.CLOCK_SKEW, detail=detail)]
