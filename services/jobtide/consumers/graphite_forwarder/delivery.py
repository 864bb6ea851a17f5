"""What the forwarder does with its lines, and how it does so on a real Kafka."""

import time
from collections import deque
from typing import Protocol

from jobtide.consumers.graphite_forwarder.carbon import Carbon, UnreachableError, WrongPortError
from jobtide.events import Finding
from jobtide.runtime.health import Health

# The consumer loop's name for what health expects of the forwarder.
OUTPUT = "output from metrics"


class Delivery(Protocol):
    """A way to carbon. The consumer loop's thread makes every call."""

    # Findings of its own, which the forwarder takes from the left and publishes.
    findings: deque[Finding]

    def deliver(self, lines: list[str], offsets: dict[int, int]) -> dict[int, int]:
        """Take the lines that precede these offsets, by partition. It is called with none too.

        Returns the offsets that have become safe to commit. May block; raises OutageError.
        """


class DirectDelivery:
    """Sends lines at once, and leaves it to Kafka to keep them for the resend window.

    Carbon acknowledges nothing, and what is in its cache dies with it. So offsets are safe only
    `resend_seconds` after their lines were sent, and any failure starts over from the commit.
    """

    def __init__(self, carbon: Carbon, resend_seconds: float, health: Health) -> None:
        self.findings: deque[Finding] = deque()
        self._carbon = carbon
        self._resend_seconds = resend_seconds
        self._health = health
        self._sent: deque[tuple[float, dict[int, int]]] = deque()

    def deliver(self, lines: list[str], offsets: dict[int, int]) -> dict[int, int]:
        try:
            self._carbon.send("".join(lines).encode())
        except UnreachableError as error:
            # The wait starts anew once they are resent. Not so when an idle connection was merely
            # closed, as balancers do: each resend would then grow by a cycle.
            self._sent.clear()
            if isinstance(error, WrongPortError):
                # The loop forgets its own failure as soon as it has a connection again.
                self._health.fail("carbon", str(error))
            raise
        now = time.monotonic()
        if lines:
            self._health.counters["lines_sent"] += len(lines)
            self._health.clear_failure("carbon")
            self._health.delivered(OUTPUT)
        if offsets:
            self._sent.append((now, offsets))
        safe: dict[int, int] = {}
        while self._sent and now - self._sent[0][0] >= self._resend_seconds:
            for partition, offset in self._sent.popleft()[1].items():
                safe[partition] = max(offset, safe.get(partition, 0))
        return safe
