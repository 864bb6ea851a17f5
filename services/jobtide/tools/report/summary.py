"""The figures of a finished report, and their form in summary.json."""

import json
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from jobtide.tools.report.scale import local_time
from jobtide.tools.report.tally import HistoryGap, RuntimeSpread, Tally
from jobtide.tools.report.usage import UsageFigures, UsageTotals


class UsageRow(Struct, frozen=True):
    """One user's or account's row in the report."""

    name: str
    usage: UsageFigures


class ReportSummary(Struct, frozen=True, kw_only=True):
    """The figures that the page and summary.json show."""

    source: str
    from_epoch: float
    to_epoch: float
    # A sentence for each thing that the report lacks.
    missing: list[str]
    # This includes the failed jobs.
    completed: int
    failed: int
    removed: int
    ended: int
    total: UsageFigures
    left_out: dict[str, int]
    origins: dict[str, int]
    sites: dict[str, int]
    runtimes: list[RuntimeSpread]
    users: list[UsageRow]
    accounts: list[UsageRow]


def summarise_tally(tally: Tally, source: str, missing: Sequence[str]) -> ReportSummary:
    """Summarise a complete tally. `source` and `missing` are as the job source gives them."""
    outcomes = tally.outcomes
    return ReportSummary(
        source=source,
        from_epoch=tally.period.start,
        to_epoch=tally.period.end,
        missing=[*missing, *map(_describe_gap, sorted(tally.gaps))],
        completed=outcomes["succeeded"] + outcomes["failed"],
        failed=outcomes["failed"],
        removed=outcomes["removed"],
        ended=outcomes["ended"],
        total=tally.total.figures(),
        left_out=dict(tally.left_out),
        origins=dict(sorted(tally.origins.items())),
        sites=dict(tally.sites.most_common()),
        runtimes=tally.runtime_spreads(),
        users=_most_unused_first(tally.users),
        accounts=_most_unused_first(tally.accounts),
    )


def summary_as_json(summary: ReportSummary) -> str:
    """The text of summary.json. Usage figures are inlined, and outliers are left out."""
    document = {
        "source": summary.source,
        "from_epoch": summary.from_epoch,
        "to_epoch": summary.to_epoch,
        "missing": summary.missing,
        "completed": summary.completed,
        "failed": summary.failed,
        "removed": summary.removed,
        "ended": summary.ended,
        **asdict(summary.total),
        "left_out": summary.left_out,
        "origins": summary.origins,
        "sites": summary.sites,
        "runtimes": [
            {name: value for name, value in asdict(spread).items() if name != "outliers"}
            for spread in summary.runtimes
        ],
        "users": [{"name": row.name, **asdict(row.usage)} for row in summary.users],
        "accounts": [{"name": row.name, **asdict(row.usage)} for row in summary.accounts],
    }
    return json.dumps(document, indent=1, ensure_ascii=False)


def _describe_gap(gap: HistoryGap) -> str:
    return (
        f"The history of {gap.origin} was rotated or capped: jobs that ended "
        f"from {local_time(gap.from_epoch)} to {local_time(gap.to_epoch)} may be missing."
    )


def _most_unused_first(totals: Mapping[str, UsageTotals]) -> list[UsageRow]:
    rows = [UsageRow(name, each.figures()) for name, each in totals.items()]
    return sorted(rows, key=lambda row: (-(row.usage.unused_core_hours or 0), row.name))
