"""Totals by group, in the form that a SlurmFigures event can carry."""

from typing import NamedTuple

from jobtide.events.field_types import MAX_AMOUNT, MAX_TEXT_CHARS
from jobtide.metrics.catalogue.entries import GroupKind, Totals


class Group(NamedTuple):
    """One group of a cluster's series, such as the queue of one owner."""

    kind: str
    name: str


Groups = dict[Group, Totals]


def group_of(kind: GroupKind, name: str = "") -> Group:
    return Group(kind.path, name[:MAX_TEXT_CHARS])


def usable(totals: Totals) -> Totals:
    """The totals without those that are negative, infinite or no number, which become gaps."""
    return {name: value for name, value in totals.items() if 0 <= value < MAX_AMOUNT}
