"""The sentences that say where a report's histories start, and what they lack."""

from collections.abc import Collection, Iterable

from jobtide.tools.report.reach import HistoryGap, HistoryStart
from jobtide.tools.report.scale import local_time

# Of each kind. More would push the figures off the top of the page.
_MAX_SENTENCES = 8


def describe_starts(starts: Iterable[HistoryStart], gaps: Collection[HistoryGap]) -> list[str]:
    """A sentence for each late start and each gap, and only one for a gap that ends in a start."""
    late = {(start.origin, start.epoch): start for start in sorted(starts)}
    about_gaps = []
    for gap in sorted(gaps):
        rotated = f"The history of {gap.origin} was rotated or capped"
        if gap.is_slurm:
            about_gaps.append(
                f"{gap.origin} has no slurmdbd, and its controller was not read in time: "
                f"{_span(gap)} may be missing."
            )
        elif late.pop((gap.origin, gap.to_epoch), None):
            about_gaps.append(
                f"{rotated} and starts at {local_time(gap.to_epoch)}: earlier jobs may be missing."
            )
        else:
            about_gaps.append(f"{rotated}: {_span(gap)} may be missing.")
    about_starts = [
        f"The history of {start.origin} starts at {local_time(start.epoch)}, after the start of "
        f"the period: earlier jobs {'are' if start.is_certain else 'may be'} missing."
        for start in late.values()
    ]
    return [
        *_shortened(about_starts, "more histories start late: see history_starts in summary.json"),
        *_shortened(about_gaps, "more gaps come from histories that were rotated or capped"),
    ]


def describe_unpublished(gaps: Iterable[HistoryGap]) -> list[str]:
    sentences = [
        f"The history poller started afresh on {gap.origin}: {_span(gap)} may be missing."
        for gap in gaps
    ]
    return _shortened(sentences, "more gaps come from such a fresh start")


def _span(gap: HistoryGap) -> str:
    return f"jobs that ended from {local_time(gap.from_epoch)} to {local_time(gap.to_epoch)}"


def _shortened(sentences: list[str], rest: str) -> list[str]:
    if len(sentences) <= _MAX_SENTENCES + 1:
        return sentences
    return [*sentences[:_MAX_SENTENCES], f"{len(sentences) - _MAX_SENTENCES:,} {rest}."]
