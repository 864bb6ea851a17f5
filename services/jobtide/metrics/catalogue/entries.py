"""The types of the catalogue's entries."""

from enum import Enum, StrEnum, auto

from msgspec import Struct

from jobtide.runtime.settings import GroupSwitch, Settings

# A group's values by name. Partitions send these to the rollup, which merges them.
Totals = dict[str, float]

# Each scheduler's name in events, and the part that stands for it in a path.
SCHEDULER_PARTS = {"htcondor": "condor", "slurm": "slurm"}
ALL_SCHEDULERS = frozenset(SCHEDULER_PARTS)
HTCONDOR_ONLY = frozenset({"htcondor"})
SLURM_ONLY = frozenset({"slurm"})


class GroupKind(Struct, frozen=True):
    """A kind of group, such as `owner`: the part of a path between the pool and the series."""

    path: str
    # Whether there is a group for each name, with the name as the path's next part.
    has_names: bool = False
    schedulers: frozenset[str] = ALL_SCHEDULERS
    # The word that `metrics.groups` must hold for the kind to be written; None if it always is.
    switch: GroupSwitch | None = None
    # Whether the legacy rules write it.
    in_legacy: bool = False
    # Whether its smallest groups may be merged into `_other` past `metrics.max_series`.
    is_foldable: bool = True
    # Whether a group's name is known from slots alone, while a schedd does not answer.
    is_named_by_slots: bool = False
    # Its word in Prometheus names, where that is not its path.
    prometheus: str | None = None
    # If set, its series are one Prometheus metric, and this label tells them apart.
    series_label: str | None = None

    @property
    def label(self) -> str:
        """The Prometheus label that holds a group's name."""
        return self.path.rpartition(".")[2]

    def is_switched_on(self, settings: Settings) -> bool:
        return self.switch is None or self.switch in settings.metrics.groups


class Merge(Enum):
    """How two partial values of a series become one."""

    SUM = auto()
    MAX = auto()
    # A sum of floats depends on their order. So the rule gives whole thousandths, and the sum is
    # divided by 1000 when it is written.
    SUM_OF_THOUSANDTHS = auto()


class ClosingZero(Enum):
    """What a poll must have seen in full before a count that it lacks gets one last zero."""

    NEEDS_SLOTS = auto()
    NEEDS_JOBS = auto()


class Aggregation(StrEnum):
    """carbon's `aggregationMethod`, by which points become one point of a coarser step."""

    MIN = "min"
    MAX = "max"
    AVERAGE = "average"


class Percent(Struct, frozen=True):
    """The derivation 100 × `part` / the sum of `whole`, for each group that has `part`."""

    part: str
    whole: tuple[str, ...]
    # The value when the whole is zero; None leaves a gap.
    of_nothing: float | None = None

    def derive(self, totals: Totals) -> float | None:
        if self.part not in totals:
            return None
        whole: float = 0
        for name in self.whole:
            whole += totals.get(name, 0)
        return 100 * totals[self.part] / whole if whole else self.of_nothing


class Mean(Struct, frozen=True):
    """The derivation `total` / `count`, for each group that has the series `beside`.

    The two inputs are summed like series, but are not written: `derive` removes them.
    """

    total: str
    count: str
    beside: str

    def derive(self, totals: Totals) -> float | None:
        if self.beside not in totals:
            return None
        count = totals.pop(self.count, None)
        return totals.pop(self.total, 0) / count if count else None


class Series(Struct, frozen=True):
    """One series, which each group of the given kinds can have.

    Totals travel by name, also to a release that does not know their kind. So entries that share
    a name must agree in `merge`, `derivation`, `closing_zero`, `ranks_groups` and `prometheus`.
    """

    name: str
    kinds: tuple[GroupKind, ...]
    unit: str
    # One sentence, for Prometheus' HELP line and for the docs.
    help: str
    # More for the docs alone, in Markdown.
    details: str = ""
    # A scheduler has the series where it also has the kind.
    schedulers: frozenset[str] = ALL_SCHEDULERS
    merge: Merge = Merge.SUM
    # How it is computed from the group's merged totals. A derived series needs no rule.
    derivation: Percent | Mean | None = None
    closing_zero: ClosingZero | None = None
    # Whether its value is a group's size, when the smallest groups are merged into `_other`.
    ranks_groups: bool = False
    aggregation: Aggregation = Aggregation.AVERAGE
    # Whether the legacy rules write it, in the kinds that they write.
    in_legacy: bool = False
    # Its word in Prometheus names, where that is not its name.
    prometheus: str | None = None
