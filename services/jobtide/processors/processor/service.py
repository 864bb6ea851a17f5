"""Join slots and jobs, validate them, and roll the sums up into metrics.

    observations ─ JoinStage ─ internal.sums ─ RollupStage ─ metrics
                    └ metrics.join              └ metrics.points

The stages decide when the input is complete. What it means is in the two pure functions beneath
them, which `collect` calls too.
"""

import gc
from collections.abc import Sequence

from jobtide.bus.consumer import consume
from jobtide.bus.stage import RecordPosition, Stage, Topology
from jobtide.events import Event
from jobtide.events.lifecycle_builders import LifecycleEvent, refusal
from jobtide.processors.processor.join_stage import JoinStage
from jobtide.processors.processor.rollup_stage import RollupStage
from jobtide.runtime.context import Context
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Settings


def run(context: Context) -> None:
    # A cycle makes millions of objects and no reference cycles, so collections find nothing.
    gc.set_threshold(100_000, 50, 50)
    consume(context, topology(context.settings, context.health))


def topology(settings: Settings, health: Health) -> Topology:
    return Topology(
        {
            "observations": lambda partition, note: JoinStage(partition, note, settings, health),
            "internal.sums": lambda partition, note: RollupStage(note, settings, health),
            "lifecycle": lambda partition, note: _LifecycleCheck(),
        },
        topics_without_output=frozenset({"lifecycle"}),
    )


class _LifecycleCheck(Stage):
    """Gives a finding for each lifecycle event without its ids. Anyone's tool may send them."""

    def handle(self, event: Event, position: RecordPosition) -> Sequence[Event]:
        assert isinstance(event, LifecycleEvent)
        finding = refusal(event)
        return [finding] if finding else []
