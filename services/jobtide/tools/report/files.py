"""Writing a report's files: index.html, its plots, jobs.csv and summary.json."""

import csv
import re
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path

from jobtide.events import FinishedJob
from jobtide.metrics.finished_jobs import Unmeasured
from jobtide.tools.report.page import render_page
from jobtide.tools.report.plots import draw_plots
from jobtide.tools.report.sources import FinishedJobSource
from jobtide.tools.report.summary import ReportSummary, summarise_tally, summary_as_json
from jobtide.tools.report.tally import Tally

# These describe a schedd's history, not the job.
_HISTORY_MARKS = ("gap_since_epoch", "complete_after_epoch")
_FIELDS = [name for name in FinishedJob.__struct_fields__ if name not in _HISTORY_MARKS]
# The two columns of reasons keep their place, so the fields that came later follow them.
_REASONS_AT = _FIELDS.index("slurm_state")
# A spreadsheet skips blanks and control characters before a formula. Some begin a row at a line
# break, even within quotes.
_FORMULA = re.compile(r"\A *[\t\r]|(?:\A|[\r\n])(?:[^\S\r\n]|[\0-\x08\x0e-\x1f])*+[-=+@]")


def write_files(
    jobs: Iterable[FinishedJob], source: FinishedJobSource, tally: Tally, folder: Path
) -> ReportSummary:
    """Read the jobs, which come from `source`, in one pass and write their report.

    If reading them fails, an earlier report in the folder stays as it was.
    """
    folder.mkdir(parents=True, exist_ok=True)
    partial_csv = folder / ".jobs.csv"
    try:
        _tally_and_write_csv(jobs, tally, partial_csv)
        summary = summarise_tally(tally, source.description, source.missing, source.starts)
        plots = draw_plots(tally, summary)
        files = plots | {
            "index.html": render_page(tally, summary, plots).encode(),
            "summary.json": summary_as_json(summary).encode(),
        }
        partial_csv.replace(folder / "jobs.csv")
    finally:
        partial_csv.unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return summary


def _tally_and_write_csv(jobs: Iterable[FinishedJob], tally: Tally, path: Path) -> None:
    values_of = attrgetter(*_FIELDS)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_row(_FIELDS, "not_in_efficiency", "not_in_memory"))
        for job in jobs:
            if use := tally.add(job):
                cells = map(_csv_cell, values_of(job))
                writer.writerow(_row(cells, _reason(use.cpu), _reason(use.memory)))


def _row(cells: Iterable[object], *reasons: str | None) -> list[object]:
    row = list(cells)
    row[_REASONS_AT:_REASONS_AT] = reasons
    return row


def _reason(use: object) -> str | None:
    return use if isinstance(use, Unmeasured) else None


def _csv_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = " ".join(value)
    # Without the quote, a spreadsheet would run such a cell.
    is_formula = isinstance(value, str) and _FORMULA.search(value)
    return f"'{value}" if is_formula else value
