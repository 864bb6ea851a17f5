"""Join slots and jobs, validate them, and roll the sums up into metrics.

    observations ─ cycles.JoinStage ─ internal.sums ─ rollup.RollupStage ─ metrics
                        └ join.join                        └ series.points

The stages decide when the input is complete. What it means is in the two pure functions beneath
them, which `collect` calls too.
"""

from jobtide.bus.stage import Service
from jobtide.config import Settings
from jobtide.health import Health
from jobtide.processor.cycles import JoinStage
from jobtide.processor.rollup import RollupStage


def service(settings: Settings, health: Health) -> Service:
    return Service(
        {
            "observations": lambda partition, note: JoinStage(partition, note, settings),
            "internal.sums": lambda partition, note: RollupStage(note, settings, health),
        }
    )
