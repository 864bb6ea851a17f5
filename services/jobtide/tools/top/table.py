"""The screen of `jobtide top`: one cycle's metrics as tables of pools, owners, jobs and sources."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jobtide.events import JobEfficiency
from jobtide.metrics.catalogue import kinds
from jobtide.metrics.catalogue.entries import GroupKind, Totals
from jobtide.metrics.group_paths import OWN_PART, GroupPath, PoolPath, SourcePath, parse_group
from jobtide.tools.formatting import printable
from jobtide.tools.top.idlest import idle_cores

_MAX_ROWS = 8
_LOW_EFFICIENCY_PERCENT = 50


def cycle_view(
    cycle: int, values: Mapping[str, float], prefix: str, jobs: Sequence[JobEfficiency]
) -> RenderableType:
    """The screen for a cycle, from its values by path and the jobs to list."""
    groups: dict[GroupPath, Totals] = {}
    sources: dict[SourcePath, Totals] = {}
    by_group_path = _by_group_path(values, prefix)
    for path, series in by_group_path.items():
        group = parse_group(path)
        if isinstance(group, SourcePath):
            sources[group] = series
        elif group and group.pool.scheduler != OWN_PART:
            groups[group] = series
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(cycle))
    parts: list[RenderableType] = [Text(f"jobtide  {when}  {len(values)} series", "bold")]
    if down := sum(series.get("up") == 0 for series in by_group_path.values()):
        # This is said at the top because a small terminal cuts off the table of sources.
        parts.append(Text(f"sources down: {down}", "bold red"))
    for pool in sorted({group.pool for group in groups}):
        parts += [Text(), _pool_summary(pool, groups), _owners_table(pool, groups)]
    if jobs:
        parts += [Text(), _jobs_table(jobs)]
    return Group(*parts, Text(), _sources_table(sources))


def _by_group_path(values: Mapping[str, float], prefix: str) -> dict[str, Totals]:
    by_group_path: defaultdict[str, Totals] = defaultdict(dict)
    for path, value in values.items():
        group_path, _, series = path.removeprefix(f"{prefix}.").rpartition(".")
        by_group_path[group_path][series] = value
    return by_group_path


def _new_table(*headers: str, left: int = 1) -> Table:
    """An empty table. The first `left` columns hold names, and the rest numbers."""
    table = Table(box=None, header_style="dim", pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    return table


def _add_count_of_hidden_rows(table: Table, rows: int) -> None:
    if rows > _MAX_ROWS:
        table.add_row(Text(f"and {rows - _MAX_ROWS} more", "dim"))


def _cell(value: float | None, unit: str = "", digits: int = 0) -> str:
    return "-" if value is None else f"{value:,.{digits}f}{unit}"


def _pool_summary(pool: PoolPath, groups: Mapping[GroupPath, Totals]) -> Text:
    def series_of(kind: GroupKind) -> Totals:
        return groups.get(GroupPath(pool, kind.path), {})

    facts = []
    for kind in (kinds.SLOTS, kinds.CPUS):
        if by_state := series_of(kind):
            busy, idle = _cell(by_state.get("Busy", 0)), _cell(by_state.get("Idle", 0))
            facts.append(f"{kind.path} {busy} busy, {idle} idle")
    facts.append(f"efficiency {_cell(series_of(kinds.POOL).get('efficiency'), ' %')}")
    if (coverage := series_of(kinds.JOIN).get("coverage")) is not None:
        facts.append(f"coverage {_cell(coverage, ' %')}")
    return Text.assemble((" ".join(pool), "bold cyan"), "\n", "; ".join(facts))


def _owner_idle_cores(series: Totals) -> float | None:
    if "efficiency" not in series:
        return None
    cores = series.get("measuredcores", series.get("cores", 0))
    return max(cores * (1 - series["efficiency"] / 100), 0)


def _owners_table(pool: PoolPath, groups: Mapping[GroupPath, Totals]) -> Table:
    """The owners that hold cores, those with the most idle cores first."""
    owners: dict[str, Totals] = {}
    for group, series in groups.items():
        is_owner_in_pool = group.kind == kinds.OWNER.path and group.pool == pool
        if is_owner_in_pool and (series.get("cores") or series.get("Cores")):
            owners[group.name or ""] = series
    names = sorted(owners, key=lambda name: (-(_owner_idle_cores(owners[name]) or 0), name))
    table = _new_table("owner", "cores", "efficiency", "idle cores")
    for name in names[:_MAX_ROWS]:
        series = owners[name]
        efficiency = series.get("efficiency")
        is_low = (efficiency or 100) < _LOW_EFFICIENCY_PERCENT
        table.add_row(
            Text(printable(name)),
            _cell(series.get("cores", series.get("Cores"))),
            Text(_cell(efficiency, " %"), "red" if is_low else ""),
            _cell(_owner_idle_cores(series), digits=1),
        )
    _add_count_of_hidden_rows(table, len(owners))
    return table


def _jobs_table(jobs: Sequence[JobEfficiency]) -> Table:
    table = _new_table("job", "owner", "cores", "idle cores", left=2)
    for job in jobs:
        names = (Text(printable(name)) for name in (job.key(), job.owner or "-"))
        table.add_row(*names, _cell(job.cores), _cell(idle_cores(job), digits=1))
    return table


def _sources_table(sources: Mapping[SourcePath, Totals]) -> Table:
    """The sources, those that are down first."""
    ordered = sorted(sources, key=lambda source: (sources[source].get("up", 0), source))
    table = _new_table("source", "state", "ads", "seconds", left=2)
    for source in ordered[:_MAX_ROWS]:
        series = sources[source]
        state = Text("up", "green") if series.get("up") else Text("DOWN", "bold red")
        seconds = _cell(series.get("seconds"), digits=2)
        table.add_row(Text(" ".join(source)), state, _cell(series.get("ads")), seconds)
    _add_count_of_hidden_rows(table, len(sources))
    return table
