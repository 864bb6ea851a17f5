"""The rules for the series of queues, shares, daemons and stranded CPUs."""

from collections.abc import Iterable, Mapping, Sequence

from jobtide.events import Figures, Slot
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.lookup import kind_at
from jobtide.metrics.catalogue.status_series import SCHEDD_STATES
from jobtide.metrics.rules import Rules, is_primary_capacity
from jobtide.metrics.sums import SeriesGroup, Sums


def add_figures(
    sums: Sums, figures: Sequence[Figures], bases: Mapping[str, str], rules: Rules
) -> None:
    """Add the totals that the pollers made. `bases` has the path of each pool that answered."""

    def add(pool: str, kind: str, name: str, totals: Mapping[str, float]) -> None:
        if pool in bases and kind_at(kind).is_switched_on(rules.settings):
            part = rules.part(name) if name else ""
            sums.add(SeriesGroup(pool, bases[pool], kind, part), totals)

    schedds_with_ad = {
        (each.pool, each.schedd) for each in figures if each.kind == kinds.QUEUE_SCHEDD.path
    }
    for each in figures:
        add(each.pool, each.kind, each.name, each.values)
        # The counts in a schedd's ad are fresher, but a file may lack that ad.
        if each.kind == kinds.QUEUE_TOTAL.path and (each.pool, each.schedd) not in schedds_with_ad:
            counts = {name: count for name, count in each.values.items() if name in SCHEDD_STATES}
            add(each.pool, kinds.QUEUE_SCHEDD.path, each.schedd or "", counts)


def add_stranded(sums: Sums, slots: Iterable[Slot], bases: Mapping[str, str], rules: Rules) -> None:
    """Add the free CPUs of the partitionable slots that have too little memory left for a job."""
    least_bytes = rules.settings.queue.stranded_below_mib << 20
    for slot in slots:
        offers_cpus = slot.partitionable and not slot.superseded and is_primary_capacity(slot)
        if offers_cpus and slot.memory_bytes is not None:
            cpus = max(slot.cpus or 0, 0) if slot.memory_bytes < least_bytes else 0
            group = SeriesGroup(slot.pool, bases[slot.pool], kinds.STRANDED.path)
            sums.add(group, {"cpus": cpus, "machines": min(cpus, 1)})
