"""A group's two figures of CPU use, each with the cores that it covers."""

from typing import NamedTuple

from jobtide.metrics.catalogue.entries import Totals


class CoveredUse(NamedTuple):
    """How much of `cores` is in use. Those are the measured ones among the group's cores."""

    percent: float
    cores: float
    # The part of the use that is beyond what its own job holds.
    excess_cores: float = 0

    def idle_cores(self) -> float:
        return max(self.cores * (1 - self.percent / 100) + self.excess_cores, 0)


class GroupUse(NamedTuple):
    """The cores of an owner or a pool, and their use over the jobs' runs and now."""

    cores: float | None
    lifetime: CoveredUse | None
    now: CoveredUse | None

    def best(self) -> CoveredUse | None:
        """The figure that covers more cores, or the present one if both cover as many."""
        known = [figure for figure in (self.now, self.lifetime) if figure]
        return max(known, key=lambda figure: figure.cores, default=None)

    def idle_cores(self) -> float | None:
        best = self.best()
        return best.idle_cores() if best else None


def group_use(series: Totals, now_series: Totals, excess_cores: float = 0) -> GroupUse:
    """From a group's lifetime series, and those beneath `now`."""
    cores = series.get("cores", series.get("Cores"))
    lifetime = now = None
    if "efficiency" in series:
        # The legacy rules measure every job, and write no `measuredcores`.
        lifetime = CoveredUse(series["efficiency"], series.get("measuredcores", cores or 0))
    if (held := now_series.get("cores_held")) and "cores_used" in now_series:
        now = CoveredUse(100 * now_series["cores_used"] / held, held, excess_cores)
    return GroupUse(cores, lifetime, now)
