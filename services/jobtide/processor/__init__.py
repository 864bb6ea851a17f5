"""Join slots and jobs, validate them, and roll the sums up into metrics.

    observations ─ cycles.JoinStage ─ internal.sums ─ rollup.RollupStage ─ metrics
                        └ join.join                        └ series.points

The stages decide when the input is complete. What it means is in the two pure functions beneath
them, which `collect` calls too.
"""

from collections.abc import Sequence

from jobtide.bus.events import Event
from jobtide.bus.stage import Place, Service, Stage
from jobtide.config import Settings
from jobtide.health import Health
from jobtide.lifecycle import LifecycleEvent, refusal
from jobtide.processor.cycles import JoinStage
from jobtide.processor.rollup import RollupStage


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

    def handle(self, event: Event, place: Place) -> Sequence[Event]:
        assert isinstance(event, LifecycleEvent)
        finding = refusal(event)
        return [finding] if finding else []
