"""From a whole cycle's sums to its points."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jobtide.events import Finding, FindingKind, Source
from jobtide.metrics.paths import path_part
from jobtide.metrics.rules import Rules
from jobtide.metrics.sums import IN_THOUSANDTHS, Group, Sums
from jobtide.runtime.settings import AGGREGATOR

OTHER = "_other"


class Point(NamedTuple):
    path: str
    value: float
    # Both are empty for a source's health.
    origin: str = ""
    kind: str = ""


def answered_origins(sources: Iterable[Source]) -> set[str]:
    return {each.name for each in sources if not each.error and each.kind in ("collector", "nodes")}


def points(sums: Sums, sources: Iterable[Source], rules: Rules) -> Iterator[Point]:
    """Groups whose source did not answer everywhere are left out: a gap, not a wrong value."""
    sources = list(sources)
    answered = answered_origins(sources)
    prefix, plain = rules.settings.graphite.prefix, Rules(rules.settings)
    for group, totals in _limited(_by_path(sums, answered, rules), rules).items():
        path = f"{prefix}.{group.base}.{group.kind}" + (f".{group.name}" if group.name else "")
        in_units = {k: v / 1000 if k in IN_THOUSANDTHS else v for k, v in totals.items()}
        for name, value in (
            (plain if group.origin == AGGREGATOR else rules).finish(in_units).items()
        ):
            yield Point(f"{path}.{name}", value, group.origin, group.kind)
    if rules.writes_status:
        yield from _source_health(sources, prefix)


def _by_path(sums: Sums, answered: set[str], rules: Rules) -> Sums:
    """Two pools can come out under one path, and carbon would keep only one of their points."""
    merged = Sums()
    origins: dict[str, str] = {}
    for group, totals in sums.items():
        is_written = rules.kinds is None or group.kind in rules.kinds or group.origin == AGGREGATOR
        if totals and is_written and group.origin in answered:
            origin = origins.setdefault(group.base, group.origin)
            merged.add(group if origin == group.origin else group._replace(origin=origin), totals)
    return merged


def _limited(sums: Sums, rules: Rules) -> Sums:
    """Past the limit, the smallest groups of a kind become one."""
    by_kind: defaultdict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in sums:
        # Priorities and duty cycles do not add up.
        if (
            group.name
            and rules.writes_status
            and not group.kind.startswith(("priority.", "daemon."))
        ):
            by_kind[group.base, group.kind].append(group)
    for groups in by_kind.values():
        room = rules.settings.metrics.max_series
        sizes = {group: len(sums[group]) + ("cputime" in sums[group]) for group in groups}
        if sum(sizes.values()) <= room:
            continue
        groups.sort(key=lambda group: (-_weight(sums[group]), group.name))
        for group in groups:
            room -= sizes[group]
            if room < 0:
                sums.add(group._replace(name=OTHER), sums.pop(group))
    return sums


def _weight(totals: dict[str, float]) -> float:
    return max(totals.get("cores", 0), totals.get("Cores", 0), totals.get("cores_held", 0))


def _source_health(sources: list[Source], prefix: str) -> Iterator[Point]:
    alike: defaultdict[str, list[Source]] = defaultdict(list)
    for source in sources:
        if source.kind == "nodes":
            yield Point(f"{prefix}.jobtide.source.nodes.{source.name}.up", int(not source.error))
        elif source.kind in ("collector", "schedd"):
            alike[f"{prefix}.jobtide.source.{source.kind}.{path_part(source.name)}"].append(source)
    for path, group in alike.items():
        is_up = not any(source.error for source in group)
        yield Point(f"{path}.up", int(is_up))
        yield Point(f"{path}.seconds", max(source.seconds for source in group))
        if is_up:
            yield Point(f"{path}.ads", sum(source.ads for source in group))


def source_findings(sources: Iterable[Source], cycle: int) -> Iterator[Finding]:
    for source in sources:
        name = f"{source.kind.replace('_', ' ')} {source.name}"
        if source.error:
            yield Finding(
                cycle=cycle, kind=FindingKind.SOURCE_DOWN, detail=f"{name}: {source.error}"
            )
        if source.skipped:
            detail = f"{name}: passed over {source.skipped} entries that are no usable ads"
            yield Finding(cycle=cycle, kind=FindingKind.ODD_AD, detail=detail)
