"""Slurm's short form of a list of nodes, such as node[01-04,07],gpu1."""

import re
from collections.abc import Iterator
from itertools import islice, product

# More than any cluster has.
MAX_NODES = 100_000

_ENTRY = re.compile(r"(?:\[[^\]]*\]|[^,\s])+")
_BRACKETS = re.compile(r"\[(\d{1,18}(?:-\d{1,18})?(?:,\d{1,18}(?:-\d{1,18})?)*)\]", re.ASCII)


def expand(node_list: str | None) -> list[str]:
    """The names in order, and at most MAX_NODES. What is no valid range stays in the name."""
    if not node_list:
        return []
    names = (name for entry in _ENTRY.findall(node_list) for name in _names(entry))
    return list(islice(names, MAX_NODES))


def _names(entry: str) -> Iterator[str]:
    """A name can have several ranges: rack[1-2]n[1-4]."""
    parts: list[list[str]] = []
    for index, part in enumerate(_BRACKETS.split(entry)):
        parts.append(list(islice(_numbers(part), MAX_NODES)) if index % 2 else [part])
    return map("".join, product(*parts))


def _numbers(ranges: str) -> Iterator[str]:
    for each in ranges.split(","):
        first, _, last = each.partition("-")
        for number in range(int(first), int(last or first) + 1):
            yield str(number).zfill(len(first))
