"""Why nothing is starting: queues, shares, daemons and stranded CPUs."""

from collections.abc import Iterable, Mapping, Sequence

from jobtide.events import Figures, Slot
from jobtide.metrics.rules import Rules
from jobtide.metrics.sums import Group, Sums


def add_figures(
    sums: Sums, figures: Sequence[Figures], bases: Mapping[str, str], rules: Rules
) -> None:
    """`bases` has the path of each pool that answered."""
    in_collector = {(each.pool, each.schedd) for each in figures if each.kind == "queue.schedd"}
    switched_off = {"owner", "schedd"}.difference(rules.settings.metrics.groups)
    for each in figures:
        rows = [(each.kind, each.name, each.values)]
        # The collector's counts are the fresher, but a file may lack them.
        if each.kind == "queue.total" and (each.pool, each.schedd) not in in_collector:
            counts = {state: each.values[state] for state in ("idle", "held", "running")}
            rows.append(("queue.schedd", each.schedd or "", counts))
        for kind, name, values in rows if each.pool in bases else ():
            if kind.rpartition(".")[2] not in switched_off:
                sums.add(
                    Group(each.pool, bases[each.pool], kind, name and rules.part(name)), values
                )


def add_stranded(sums: Sums, slots: Iterable[Slot], bases: Mapping[str, str], rules: Rules) -> None:
    least_bytes = rules.settings.queue.stranded_below_mib << 20
    for slot in slots:
        if slot.partitionable and slot.memory_bytes is not None and not slot.superseded:
            cpus = max(slot.cpus or 0, 0) if slot.memory_bytes < least_bytes else 0
            sums.add(
                Group(slot.pool, bases[slot.pool], "stranded"),
                {"cpus": cpus, "machines": min(cpus, 1)},
            )
