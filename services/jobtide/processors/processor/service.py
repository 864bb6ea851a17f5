"""Join slots and jobs, validate them, and roll the sums up into metrics.

    observations ─ cycles.JoinStage ─ internal.sums ─ rollup.RollupStage ─ metrics
                        └ join.join                        └ series.points

The stages decide when the input is complete. What it means is in the two pure functions beneath
them, which `collect` calls too.
"""

from collections.abc import Sequence

from jobtide.bus.stage import RecordPosition, Service, Stage
from jobtide.events import Event
from jobtide.events.lifecycle_builders import LifecycleEvent, refusal
from jobtide.processors.processor.join_stage import JoinStage
from jobtide.processors.processor.rollup_stage import RollupStage
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Settings


def service(settings: Settings, health: Health) -> Service:
    return Service(
        {
            "observations": lambda partition, note: JoinStage(partition, note, settings),
            "internal.sums": lambda partition, note: RollupStage(note, settings, health),
            "lifecycle": lambda partition, note: _LifecycleCheck(),
        },
        quiet=frozenset({"lifecycle"}),
    )


class _LifecycleCheck(Stage):
    """Anyone's tool may publish lifecycle events."""

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, LifecycleEvent)
        finding = refusal(event)
        return [finding] if finding else []
