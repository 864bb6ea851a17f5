"""Totals by group, which merge to the same result in any order and over any partitions."""

from collections.abc import Mapping
from typing import NamedTuple

from jobtide.metrics.catalogue.entries import Totals
from jobtide.metrics.catalogue.lookup import merges_by_maximum


class SeriesGroup(NamedTuple):
    """One group of series: those beneath BASE.KIND[.NAME]."""

    # The source that must have answered for the totals to be complete.
    origin: str
    # The pool's path.
    base: str
    kind: str
    name: str = ""


class Sums(dict[SeriesGroup, Totals]):
    """The totals of each group."""

    def add(self, group: SeriesGroup, totals: Mapping[str, float]) -> None:
        """Merge the totals into the group's, each in the way that the catalogue declares."""
        if (merged := self.get(group)) is None:
            self[group] = dict(totals)
        else:
            merge_into(merged, totals)


def merge_into(merged: Totals, totals: Mapping[str, float]) -> None:
    for name, value in totals.items():
        if name not in merged:
            merged[name] = value
        elif merges_by_maximum(name):
            merged[name] = max(merged[name], value)
        else:
            merged[name] += value
