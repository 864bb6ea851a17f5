"""A report says where its history starts and ends, and is silent if nothing is missing."""

import json

import pytest

from jobtide.producers.history_poller.cursor import Cursor, batch_after
from jobtide.producers.history_poller.history_ad import HistoryAd
from jobtide.sources.condor.ads import AdReader
from jobtide.sources.condor.interface import Answer
from jobtide.tools.report.missing import describe_starts
from jobtide.tools.report.period import Period
from jobtide.tools.report.reach import HistoryGap, HistoryReach, HistoryStart
from jobtide.tools.report.sources import FileJobs
from tests.support import jobtide
from tests.support.ads import NOW, POOL, as_json, settings
from tests.support.history import finished

DAY = 86400
MONTH = Period(NOW - 30 * DAY, NOW)
AP1 = "ap1.example.org"


def ads(*days_ago, first=100, schedd=AP1):
    """Oldest first, as the days must be."""
    return [
        finished(number, ago=int(days * DAY), schedd=schedd)
        for number, days in enumerate(days_ago, first)
    ]


def read_file(folder, history):
    (folder / "h").write_text(as_json(history))
    source = FileJobs(folder / "h", POOL, NOW, settings())
    list(source.jobs(MONTH))
    return source


def poll(history, cursor=None):
    """By default, a backfill of 7 days."""
    newest_first = [AdReader(HistoryAd).read(ad) for ad in reversed(history)]
    answer = Answer("schedd", AP1, POOL, newest_first)
    return batch_after(answer, cursor or Cursor(epoch=NOW - 7 * DAY), settings())


def reach_of(jobs):
    reach = HistoryReach(MONTH)
    for job in jobs:
        reach.add(job)
    return reach


@pytest.mark.parametrize(
    "history",
    [ads(40, 3, 0), ads(3, 0, first=1), ads(*range(29, -1, -2)), ads(50, 20, 5)],
    ids=["quiet", "young", "cut to the period", "quiet lately"],
)
def test_a_file_that_lacks_nothing_gives_no_warning(tmp_path, history):
    source = read_file(tmp_path, history)
    assert (source.starts, source.missing) == ([], [])


def test_a_file_says_which_schedd_starts_late(tmp_path):
    source = read_file(tmp_path, ads(40, 0) + ads(7, 3, schedd="ap2"))
    assert source.starts == [HistoryStart("ap2", NOW - 7 * DAY, is_certain=False)]


@pytest.mark.parametrize("history", [ads(31, 25, 20), ads(200, 40)])
def test_a_file_says_that_it_ends_early(tmp_path, history):
    (sentence,) = read_file(tmp_path, history).missing
    assert sentence.startswith("The file ends at 2025-05-")


def test_a_first_job_that_outlasted_a_rotation_does_not_make_a_schedd_young(tmp_path):
    history = ads(3, 2, first=5000) + ads(0, first=1)
    assert [start.origin for start in read_file(tmp_path, history).starts] == [AP1]
    assert poll(history).jobs[0].gap_since_epoch == NOW - 7 * DAY


@pytest.mark.parametrize("text", ["", "[]"])
def test_an_empty_file_gives_a_warning(tmp_path, text):
    (tmp_path / "h").write_text(text)
    assert "is empty" in jobtide("report", "--history", tmp_path / "h", "--out", tmp_path).stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["core_hours"], summary["missing"]) == (
        None,
        ["The file h is empty: it holds no jobs at all."],
    )
    assert "<b>\N{EN DASH}</b><span>core-hours" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("history", "starts"),
    [
        (ads(20, 5, 1, first=1), [HistoryStart(AP1, NOW - 5 * DAY, is_certain=True)]),
        (ads(5, 1), [HistoryStart(AP1, NOW - 5 * DAY, is_certain=True)]),
        (ads(40, 5, 1), []),
        (ads(5, 1, first=1), []),
    ],
    ids=["older jobs", "rotated", "quiet", "young"],
)
def test_a_backfill_tells_a_report_whether_it_passed_over_jobs_of_the_period(history, starts):
    assert reach_of(poll(history).jobs).late_starts() == starts


def test_a_backfill_that_finds_no_job_leaves_its_mark_on_the_next_one():
    empty = poll(ads(20))
    first = poll(ads(20, 1), empty.cursor)
    second = poll(ads(20, 1, 0), first.cursor)
    marks = [job.complete_after_epoch for job in empty.jobs + first.jobs + second.jobs]
    assert marks == [NOW - 20 * DAY, None]


@pytest.mark.parametrize(
    ("history", "gaps"),
    [
        (ads(35, 20, 10, 5), [HistoryGap(AP1, NOW - 20 * DAY, NOW - 10 * DAY)]),
        (ads(35, 20, 5), []),
    ],
)
def test_a_poller_that_lost_its_cursor_leaves_a_gap_if_its_backfill_falls_short(history, gaps):
    before = poll(history[:2], Cursor(epoch=NOW - 40 * DAY)).jobs
    reach = reach_of(poll(history).jobs + before)
    assert (reach.late_starts(), reach.unpublished_spans()) == ([], gaps)


def test_many_late_histories_take_few_sentences():
    starts = [HistoryStart(f"ap{number}", NOW, is_certain=True) for number in range(100)]
    sentences = describe_starts(starts, [])
    assert (len(sentences), sentences[-1][:17]) == (9, "92 more histories")
