"""One cycle's metrics as tables."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jobtide.events import JobEfficiency
from jobtide.metrics.cycles import idle_cores
from jobtide.tools.formatting import printable

Values = dict[str, float]

_MAX_ROWS = 8


def cycle_view(
    cycle: int, values: Mapping[str, float], prefix: str, jobs: Sequence[JobEfficiency]
) -> RenderableType:
    groups: defaultdict[tuple[str, ...], Values] = defaultdict(dict)
    for path, value in values.items():
        *group, name = path.removeprefix(f"{prefix}.").split(".")
        groups[tuple(group)][name] = value
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(cycle))
    parts: list[RenderableType] = [Text(f"jobtide  {when}  {len(values)} series", "bold")]
    if down := sum(each.get("up") == 0 for each in groups.values()):
        # A small terminal cuts off the table of sources.
        parts.append(Text(f"sources down: {down}", "bold red"))
    for pool in sorted({group[:3] for group in groups if group[0] != "jobtide"}):
        parts += [Text(), _summary(pool, groups), _owners(pool, groups)]
    parts += [Text(), _jobs(jobs)] if jobs else []
    return Group(*parts, Text(), _sources(groups))


def new_table(*headers: str, left: int = 1) -> Table:
    """The first `left` columns hold names, the rest numbers."""
    table = Table(box=None, header_style="dim", pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    return table


def number(value: float | None, unit: str = "", digits: int = 0) -> str:
    return "-" if value is None else f"{value:,.{digits}f}{unit}"


def _summary(pool: tuple[str, ...], groups: Mapping[tuple[str, ...], Values]) -> Text:
    def of(kind: str) -> Values:
        return groups.get((*pool, kind), {})

    facts = [
        f"{kind} {number(of(kind).get('Busy', 0))} busy, {number(of(kind).get('Idle', 0))} idle"
        for kind in ("slots", "cpus")
        if of(kind)
    ]
    facts.append(f"efficiency {number(of('metrics').get('efficiency'), ' %')}")
    if "coverage" in of("join"):
        facts.append(f"coverage {number(of('join')['coverage'], ' %')}")
    return Text.assemble((" ".join(pool), "bold cyan"), "\n", "; ".join(facts))


def _idle_cores(values: Values) -> float | None:
    if "efficiency" not in values:
        return None
    cores = values.get("measuredcores", values.get("cores", 0))
    return max(cores * (1 - values["efficiency"] / 100), 0)


def _owners(pool: tuple[str, ...], groups: Mapping[tuple[str, ...], Values]) -> Table:
    owners = [(key[4], each) for key, each in groups.items() if key[:4] == (*pool, "owner")]
    owners = [(name, each) for name, each in owners if each.get("cores") or each.get("Cores")]
    owners.sort(key=lambda owner: (-(_idle_cores(owner[1]) or 0), owner[0]))
    table = new_table("owner", "cores", "efficiency", "idle cores")
    for name, each in owners[:_MAX_ROWS]:
        efficiency = each.get("efficiency")
        table.add_row(
            Text(printable(name)),
            number(each.get("cores", each.get("Cores"))),
            Text(number(efficiency, " %"), "red" if (efficiency or 100) < 50 else ""),
            number(_idle_cores(each), digits=1),
        )
    if len(owners) > _MAX_ROWS:
        table.add_row(Text(f"and {len(owners) - _MAX_ROWS} more", "dim"))
    return table


def _jobs(jobs: Sequence[JobEfficiency]) -> Table:
    table = new_table("job", "owner", "cores", "idle cores", left=2)
    for job in jobs:
        names = (Text(printable(name)) for name in (job.key(), job.owner or "-"))
        table.add_row(*names, number(job.cores), number(idle_cores(job), digits=1))
    return table


def _sources(groups: Mapping[tuple[str, ...], Values]) -> Table:
    sources = [(key[2:], each) for key, each in groups.items() if key[:2] == ("jobtide", "source")]
    sources.sort(key=lambda source: (source[1].get("up", 0), source[0]))
    table = new_table("source", "state", "ads", "seconds", left=2)
    for name, each in sources[:_MAX_ROWS]:
        state = Text("up", "green") if each.get("up") else Text("DOWN", "bold red")
        seconds = number(each.get("seconds"), digits=2)
        table.add_row(Text(" ".join(name)), state, number(each.get("ads")), seconds)
    if len(sources) > _MAX_ROWS:
        table.add_row(Text(f"and {len(sources) - _MAX_ROWS} more", "dim"))
    return table
