"""The plots, as PNG."""

import io
import warnings
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from jobtide.tools.report.scale import Scale, amount, drawn
from jobtide.tools.report.tally import BINS, OUTCOMES, Spread, Tally

# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_OUTCOME_COLOURS = {
    "succeeded": "#0072B2",
    "failed": "#D55E00",
    "removed": "#999999",
    "ended": "#56B4E9",
}
_GREY = "#c8ccd0"
_MAX_BARS = 15
_MAX_LABEL_CHARS = 32
_STYLE: Any = {
    # Names are text, even with a dollar sign in them.
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.color": "#e6e8ea",
    "legend.frameon": False,
}


def draw_all(
    tally: Tally,
    spreads: Sequence[Spread],
    users: list[dict[str, Any]],
    accounts: list[dict[str, Any]],
) -> dict[str, bytes]:
    """By file name."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # The page's tables show a name that the font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {
            "ended.png": _ended(tally),
            "runtimes.png": _runtimes(spreads),
            "sites.png": _sites(tally),
            "unused-by-user.png": _unused("user", users),
            "unused-by-account.png": _unused("account", accounts),
        }
        return {name: _png(figure) for name, figure in figures.items()}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def _new(title: str, height: float, is_empty: bool) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(10, 1.4 if is_empty else height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    if is_empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "Nothing to show for this period", ha="center", color="#666666")
    return figure, axes


def _label(name: str) -> str:
    name = "".join(char if char.isprintable() else " " for char in name)
    half = _MAX_LABEL_CHARS // 2
    return name if len(name) <= _MAX_LABEL_CHARS else f"{name[: half - 1]}…{name[-half:]}"


def _with_commas() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:,.10g}")


def _ended(tally: Tally) -> Figure:
    figure, axes = _new("Jobs ended over time", 3.8, not tally.outcomes)
    if not tally.outcomes:
        return figure
    width = (tally.end - tally.start) / BINS
    times: Any = [datetime.fromtimestamp(tally.start + (n + 0.5) * width) for n in range(BINS)]
    below = [0] * BINS
    for outcome in OUTCOMES:
        if tally.outcomes[outcome]:
            counts, colour = tally.over_time[outcome], _OUTCOME_COLOURS[outcome]
            label = f"{outcome} ({tally.outcomes[outcome]:,})"
            axes.bar(times, counts, 0.9 * width / 86400, below, color=colour, label=label)
            below = [a + b for a, b in zip(below, counts, strict=True)]
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(_with_commas())
    axes.set(ylabel=f"jobs per {width / 3600:.3g} h", ylim=(0, 1.05 * max(below)))
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _runtimes(spreads: Sequence[Spread]) -> Figure:
    figure, axes = _new("Runtime against request", 5.5, not spreads)
    if not spreads:
        return figure
    users = sorted({each.user for each in spreads})
    has_colours = len(users) <= len(_COLOURS)
    series = (
        [[s for s in spreads if s.user == user] for user in users] if has_colours else [spreads]
    )
    handles: list[Any] = []
    for index, group in enumerate(series):
        # Side by side, so that users with one request do not hide each other.
        nudge = 1.025 ** (index - (len(series) - 1) / 2)
        requests = [drawn(each.requested_seconds) * nudge for each in group]
        style: dict[str, Any] = {"color": _COLOURS[index], "alpha": 1 if has_colours else 0.35}
        axes.vlines(
            requests, [drawn(s.low) for s in group], [drawn(s.high) for s in group], **style
        )
        handles += axes.plot(requests, [drawn(each.median) for each in group], "o", **style)
        pairs = zip(requests, group, strict=True)
        outliers = [(x, drawn(y)) for x, each in pairs for y in each.outliers]
        axes.plot([x for x, _ in outliers], [y for _, y in outliers], ".", markersize=3, **style)
    scale = Scale.covering(spreads)
    handles += axes.plot(scale, scale, "--", color="#666666", linewidth=1)
    axes.set(
        xscale="log", yscale="log", xlim=scale, ylim=scale, xlabel="requested", ylabel="ran for"
    )
    ticks, labels = zip(*scale.ticks(10), strict=True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, labels)
        axis.set_ticks([], minor=True)
    axes.grid()
    # A label that starts with an underscore would be left out.
    names = [f" {_label(user)}" for user in users] if has_colours else [f" {len(users):,} users"]
    figure.legend(handles, [*names, " ran as long as requested"], loc="outside right upper")
    return figure


def _bars(
    title: str, rows: list[tuple[str, list[float]]], what: str, parts: dict[str, str]
) -> Figure:
    """Rows beyond the first are summed in a caption: as one bar they would dwarf the others."""
    rows, rest = rows[:_MAX_BARS], rows[_MAX_BARS:]
    figure, axes = _new(title, 1.4 + 0.3 * len(rows), not rows)
    if not rows:
        return figure
    places, left = range(len(rows)), [0.0] * len(rows)
    for index, (part, colour) in enumerate(parts.items()):
        widths = [values[index] for _, values in rows]
        bars = axes.barh(places, widths, 0.7, left, color=colour, label=part)
        left = [a + b for a, b in zip(left, widths, strict=True)]
    unit = next(iter(parts))
    axes.bar_label(bars, [f"{amount(values[0])} {unit}" for _, values in rows], padding=4)
    if rest:
        total = amount(sum(values[0] for _, values in rest))
        axes.set_xlabel(f"and {len(rest):,} more {what}s with {total} {unit} in all: see the table")
    axes.set_yticks(places, [_label(name) for name, _ in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, 1.25 * max(left) or 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=len(parts) == 1))
    axes.xaxis.set_major_formatter(_with_commas())
    axes.grid(axis="x")
    if len(parts) > 1:
        figure.legend(loc="outside upper right", ncols=len(parts))
    return figure


def _sites(tally: Tally) -> Figure:
    rows: list[tuple[str, list[float]]] = [
        (site, [count]) for site, count in tally.sites.most_common()
    ]
    return _bars("Completed jobs per site", rows, "site", {"completed": _COLOURS[0]})


def _unused(what: str, usages: list[dict[str, Any]]) -> Figure:
    rows = [
        (row["name"], [row["unused_core_hours"], row["cpu_hours"]])
        for row in usages
        if row["unused_core_hours"] is not None
    ]
    return _bars(f"Unused core-hours by {what}", rows, what, {"unused": _COLOURS[1], "used": _GREY})
