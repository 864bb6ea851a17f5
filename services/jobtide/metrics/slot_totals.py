"""The rules for the series of slots: by state, by owner and by account."""

from collections import Counter
from collections.abc import Mapping

from jobtide.events import Job, Slot
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.job_series import CPU_STATES, SLOT_STATES
from jobtide.metrics.rules import OwnerAndAccount, Rules, SlotStates
from jobtide.metrics.sums import SeriesGroup, Sums


class SlotCounter:
    """Counts the slots of one cycle, and adds them to the sums."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        # By pool, states, names and cores. Most slots are alike, so this stays small.
        self._counts: Counter[tuple[str, SlotStates, OwnerAndAccount, int]] = Counter()

    def count(self, slot: Slot, job: Job | None) -> OwnerAndAccount:
        """Count a slot, with the job that is joined to it, and return its owner and account."""
        rules = self._rules
        names = rules.names(slot, job)
        if rules.is_counted(slot):
            self._counts[slot.pool, rules.states(slot), names, rules.slot_cores(slot)] += 1
        return names

    def add_to(self, sums: Sums, bases: Mapping[str, str]) -> None:
        """`bases` has the path of each pool that answered."""
        rules = self._rules
        for (pool, states, (owner, account), cores), count in self._counts.items():
            base = bases[pool]
            sums.add(SeriesGroup(pool, base, kinds.SLOTS.path), {states.slot: count})
            sums.add(SeriesGroup(pool, base, kinds.CPUS.path), {states.cpus: count * cores})
            for kind, name in ((kinds.OWNER, owner), (kinds.ACCOUNT, account)):
                if name and kind.is_switched_on(rules.settings):
                    group = SeriesGroup(pool, base, kind.path, rules.part(name))
                    sums.add(group, {"Running": count, "Cores": count * cores})


def add_empty_states(sums: Sums, pool: str, base: str) -> None:
    """Add a zero for every state, so that a state without slots is written too."""
    sums.add(SeriesGroup(pool, base, kinds.SLOTS.path), dict.fromkeys(SLOT_STATES, 0))
    sums.add(SeriesGroup(pool, base, kinds.CPUS.path), dict.fromkeys(CPU_STATES, 0))
