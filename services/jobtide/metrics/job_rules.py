"""What an HTCondor job holds, and whether its CPU time is believed.

The live join, `collect`, history and `job` all go by these rules.
"""

from enum import IntEnum

from jobtide.runtime.settings import Settings


class Universe(IntEnum):
    """The values of JobUniverse. Docker and container jobs are in the vanilla universe."""

    VANILLA = 5
    SCHEDULER = 7
    GRID = 9
    JAVA = 10
    PARALLEL = 11
    LOCAL = 12
    VM = 13


_WITHOUT_SLOT = frozenset({Universe.SCHEDULER, Universe.GRID, Universe.LOCAL})


def holds_slot(universe: int | None) -> bool:
    """Whether a job runs in a slot of a pool, rather than beside its schedd or elsewhere."""
    return universe not in _WITHOUT_SLOT


def holds_several_slots(universe: int | None) -> bool:
    return universe == Universe.PARALLEL


def is_overuse(cpu_seconds: float, core_seconds: float, settings: Settings) -> bool:
    """Whether the CPU time is more than the cores can have given."""
    return 100 * cpu_seconds > settings.processor.max_efficiency_percent * core_seconds
