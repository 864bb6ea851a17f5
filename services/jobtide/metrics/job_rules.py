"""What an HTCondor job holds, and whether its CPU time is believed.

The live join, `collect`, history and `job` all go by these rules.
"""

import re
from enum import IntEnum
from functools import lru_cache

from jobtide.runtime.settings import Settings

# A job that is not confined may use all of its node, and so more than it holds.
MAX_NODE_CORES = 4096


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


# The first release of each series that adds up the CPU time of a parallel job's nodes.
_PARALLEL_CPU_FIXES = {(24, 0): 20, (24, 12): 20, (25, 0): 10}
_PARALLEL_CPU_FIXED_FROM = (25, 10)
_CHECKPOINT_COUNTED_TWICE_FROM = (24,)


@lru_cache(maxsize=256)
def _release(condor_version: str | None) -> tuple[int, int, int] | None:
    found = re.search(r"(\d{1,4})\.(\d{1,4})\.(\d{1,4})", condor_version or "")
    return (int(found[1]), int(found[2]), int(found[3])) if found else None


def sums_parallel_cpu(condor_version: str | None) -> bool:
    """Whether a parallel job with this CondorVersion has the CPU time of all its nodes.

    Older releases give that of one node, or of some. An unknown release is taken to be right.
    """
    release = _release(condor_version)
    if release is None or release >= _PARALLEL_CPU_FIXED_FROM:
        return True
    first_fixed = _PARALLEL_CPU_FIXES.get(release[:2])
    return first_fixed is not None and release[2] >= first_fixed


def counts_checkpoint_twice(condor_version: str | None) -> bool:
    """Whether a running job's CPU time includes the stretch before its last checkpoint twice."""
    release = _release(condor_version)
    return release is not None and release >= _CHECKPOINT_COUNTED_TWICE_FROM


def holds_slot(universe: int | None) -> bool:
    """Whether a job runs in a slot of a pool, rather than beside its schedd or elsewhere."""
    return universe not in _WITHOUT_SLOT


def holds_several_slots(universe: int | None) -> bool:
    return universe == Universe.PARALLEL


def is_overuse(cpu_seconds: float, core_seconds: float, settings: Settings) -> bool:
    """Whether the CPU time is more than the cores can have given."""
    return 100 * cpu_seconds > settings.processor.max_efficiency_percent * core_seconds
