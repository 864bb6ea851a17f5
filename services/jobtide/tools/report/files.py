"""The history report: index.html, its plots, jobs.csv and summary.json."""

import csv
import json
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from jobtide.events import FinishedJob
from jobtide.tools.report.page import local_time, render
from jobtide.tools.report.plots import draw_all
from jobtide.tools.report.tally import Spread, Tally, ranked

_COLUMNS = [name for name in FinishedJob.__struct_fields__ if name != "gap_since_epoch"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_report(
    jobs: Iterable[FinishedJob], tally: Tally, folder: Path, source: str, missing: list[str]
) -> dict[str, Any]:
    """Returns the summary. `missing` may grow while the jobs are read.

    If reading them fails, an earlier report in the folder stays as it was.
    """
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / ".jobs.csv"
    try:
        with unfinished.open("w", encoding="utf-8", newline="") as file:
            writer, cells_of = csv.writer(file), attrgetter(*_COLUMNS)
            writer.writerow(_COLUMNS)
            writer.writerows(map(_cell, cells_of(job)) for job in jobs if tally.add(job))
        spreads = tally.spreads()
        summary = _summary(tally, spreads, source, missing)
        files = draw_all(tally, spreads, summary["users"], summary["accounts"])
        files["index.html"] = render(tally, summary, spreads, files).encode()
        files["summary.json"] = json.dumps(summary, indent=1, ensure_ascii=False).encode()
        unfinished.replace(folder / "jobs.csv")
    finally:
        unfinished.unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return summary


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        value = " ".join(value)
    # A spreadsheet would run it.
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def _summary(
    tally: Tally, spreads: Sequence[Spread], source: str, missing: list[str]
) -> dict[str, Any]:
    outcomes = tally.outcomes
    gaps = [
        f"The history of {origin} was rotated or capped: "
        f"jobs that ended from {local_time(since)} to {local_time(until)} may be missing."
        for origin, since, until in sorted(tally.gaps)
    ]
    return {
        "source": source,
        "from_epoch": tally.start,
        "to_epoch": tally.end,
        "missing": missing + gaps,
        "completed": outcomes["succeeded"] + outcomes["failed"],
        "failed": outcomes["failed"],
        "removed": outcomes["removed"],
        "ended": outcomes["ended"],
        **tally.everyone.figures(),
        "left_out": dict(tally.left_out),
        "origins": dict(sorted(tally.origins.items())),
        "sites": dict(tally.sites.most_common()),
        "runtimes": [{k: v for k, v in s._asdict().items() if k != "outliers"} for s in spreads],
        "users": ranked(tally.users),
        "accounts": ranked(tally.accounts),
    }
