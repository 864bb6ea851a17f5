"""What an owner's series cannot tell, and the events of the owner's jobs can."""

from collections import defaultdict
from dataclasses import dataclass, field

from jobtide.bus.cycles import MAX_OPEN_CYCLES
from jobtide.events import JobEfficiency
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import SCHEDULER_PARTS
from jobtide.metrics.group_paths import GroupPath, PoolPath
from jobtide.metrics.paths import path_part
from jobtide.metrics.recent_use import sample_age


@dataclass
class OwnerDetails:
    """One owner in one cycle. An event that comes twice changes nothing."""

    oldest_sample_seconds: float = 0
    # The cores that each job uses beyond those that it holds. In a sum they hide idle ones.
    excess_cores: dict[str, float] = field(default_factory=dict)


class Owners:
    """The details of each owner, in each of the last few cycles."""

    def __init__(self) -> None:
        self._cycles: dict[int, defaultdict[GroupPath, OwnerDetails]] = {}

    def add(self, job: JobEfficiency) -> None:
        if not job.owner or job.scheduler not in SCHEDULER_PARTS:
            return
        pool = PoolPath(SCHEDULER_PARTS[job.scheduler], path_part(job.site), path_part(job.pool))
        owners = self._cycles.setdefault(job.cycle, defaultdict(OwnerDetails))
        details = owners[GroupPath(pool, kinds.OWNER.path, path_part(job.owner))]
        age = max(sample_age(job) or 0, job.used_cores_age_seconds or 0)
        details.oldest_sample_seconds = max(details.oldest_sample_seconds, age)
        if job.cores and job.used_cores and job.used_cores > job.cores:
            details.excess_cores[job.key()] = job.used_cores - job.cores
        if len(self._cycles) > MAX_OPEN_CYCLES:
            del self._cycles[min(self._cycles)]

    def pop(self, cycle: int) -> dict[GroupPath, OwnerDetails]:
        """The cycle's owners. Earlier cycles are forgotten with it."""
        found = dict(self._cycles.get(cycle, {}))
        self._cycles = {later: each for later, each in self._cycles.items() if later > cycle}
        return found
