"""The path of a group of series: how it is built, and the one parser that takes it apart.

These paths lack `graphite.prefix` at their start and the series' name at their end.
"""

from typing import NamedTuple

from jobtide.metrics.catalogue.entries import SCHEDULER_PARTS
from jobtide.metrics.catalogue.lookup import LABELS

# The first part of the paths that describe jobtide itself, where the others have a scheduler.
OWN_PART = "jobtide"
SOURCES_PATH = f"{OWN_PART}.source"


class PoolPath(NamedTuple):
    """The path SCHEDULER.SITE.POOL, beneath which a pool's groups are."""

    scheduler: str
    site: str
    pool: str


class GroupPath(NamedTuple):
    """The path SCHEDULER.SITE.POOL.KIND[.NAME]."""

    pool: PoolPath
    # Empty for series that are directly beneath the pool.
    kind: str
    name: str | None = None


class SourcePath(NamedTuple):
    """The path jobtide.source.KIND.NAME, beneath which a source's health is."""

    kind: str
    name: str


def pool_path(scheduler: str, site_part: str, pool_part: str) -> str:
    """`scheduler` is named as in events. The other two must be path parts already."""
    return f"{SCHEDULER_PARTS[scheduler]}.{site_part}.{pool_part}"


def source_path(kind: str, name_part: str) -> str:
    return f"{SOURCES_PATH}.{kind}.{name_part}"


def parse_group(path: str) -> GroupPath | SourcePath | None:
    """The parts of a group's path, or None if it is too short to be one.

    The kind need not be in the catalogue. The last part is a name if it follows a known label.
    """
    match path.split("."):
        case ["jobtide", "source", kind, name]:
            return SourcePath(kind, name)
        case [scheduler, site, pool, *parts]:
            is_named = len(parts) > 1 and parts[-2] in LABELS
            group_name = parts.pop() if is_named else None
            return GroupPath(PoolPath(scheduler, site, pool), ".".join(parts), group_name)
    return None
