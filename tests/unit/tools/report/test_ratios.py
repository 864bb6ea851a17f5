"""Which jobs go into a report's ratios, and what it says of the others."""

import csv
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from jobtide.events import FinishedJob
from jobtide.producers.history_poller.ads import finished_job
from jobtide.producers.history_poller.history_ad import HistoryAd
from jobtide.sources.condor.ads import AdReader
from jobtide.tools.report.period import Period
from jobtide.tools.report.sources import FileJobs
from jobtide.tools.report.summary import summarise_tally, summary_as_json
from jobtide.tools.report.tally import Tally
from tests.support import jobtide
from tests.support.ads import POOL, settings
from tests.support.history import finished

CASES = Path(__file__).parents[3] / "cases/history"
END = 1_780_000_000
WEEK = Period(END - 7 * 86400, END)
# An hour on one core, as version 0.1 published it.
RELEASED = FinishedJob(
    scheduler="htcondor",
    site="site",
    pool="cm",
    job_id="ap1#1.0#1",
    status="completed",
    hosts=("wn1",),
    start_epoch=END - 3600,
    end_epoch=END,
    cores=1,
    core_seconds=3600,
    cpu_seconds=3240,
    runtime_seconds=3600,
)


def summary_of(jobs, period=WEEK, **values):
    tally = Tally(period, settings(**values))
    for job in jobs:
        tally.add(job)
    return json.loads(summary_as_json(summarise_tally(tally, "a test", [], [])))


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("impossible-cpu", {"efficiency_percent": 90, "jobs": 2, "jobs_with_efficiency": 1}),
        ("overuse-hides-waste", {"unused_core_hours": 7, "core_hours": 9}),
        ("dag-manager", {"core_hours": 1, "efficiency_percent": 90, "failed": 0}),
        ("parallel", {"core_hours": 32, "efficiency_percent": 90}),
        ("restarted", {"efficiency_percent": 90, "core_hours": 10, "measured_core_hours": 1}),
    ],
)
def test_history_follows_the_rules_of_the_live_join(case, expected):
    source = FileJobs(CASES / f"{case}.long", POOL, END, settings())
    summary = summary_of(source.jobs(WEEK))
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    assert (source.missing, source.starts) == ([], [])


def test_a_job_that_is_left_out_is_named_in_every_file(tmp_path):
    jobtide("report", "--history", CASES / "impossible-cpu.long", "--now", END, "--out", tmp_path)
    odd = "ap1.example.org#2.0#1779900000"
    overuse = json.loads((tmp_path / "summary.json").read_text())["unmeasured"]["overuse"]
    assert (overuse["jobs"], [job["job_id"] for job in overuse["largest"]]) == (1, [odd])
    page = (tmp_path / "index.html").read_text()
    assert odd in page
    assert "CPU efficiency</span><small>1 of 2 jobs</small><small>98 % of core-hours" in page
    with (tmp_path / "jobs.csv").open() as file:
        assert [row["not_in_efficiency"] for row in csv.DictReader(file)] == ["", "overuse"]


def test_only_the_ten_largest_are_named():
    jobs = [
        replace(RELEASED, job_id=f"ap1#{n}.0#1", core_seconds=3600 * (n * 7 % 50), cpu_seconds=None)
        for n in range(50)
    ]
    group = summary_of(jobs)["unmeasured"]["no_cpu_time"]
    assert group["jobs"] == 50
    assert [job["core_hours"] for job in group["largest"]] == list(range(49, 39, -1))


def test_the_limit_for_overuse_is_that_of_the_live_join():
    jobs = [replace(RELEASED, cpu_seconds=7200)]
    lenient = summary_of(jobs, processor={"max_efficiency_percent": 250})
    assert (summary_of(jobs)["efficiency_percent"], lenient["efficiency_percent"]) == (None, 200)


def test_slight_overuse_hides_no_other_jobs_waste():
    jobs = [replace(RELEASED, cpu_seconds=3900), replace(RELEASED, job_id="b", cpu_seconds=0)]
    assert summary_of(jobs)["unused_core_hours"] == 1


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"cpu_seconds": 36000}, "overuse"),
        ({"hosts": (), "runtime_seconds": 0, "cpu_seconds": 0}, "no_slot"),
        ({"hosts": (), "status": "removed", "runtime_seconds": None, "cpu_seconds": 0}, "no_slot"),
        ({"status": "removed", "runtime_seconds": None, "cpu_seconds": 0}, "no_cpu_time"),
    ],
)
def test_events_of_the_first_release_follow_the_rules_too(fields, reason):
    summary = summary_of([RELEASED, replace(RELEASED, job_id="odd", **fields)])
    assert summary["efficiency_percent"] == pytest.approx(90)
    assert [job["job_id"] for job in summary["unmeasured"][reason]["largest"]] == ["odd"]


@pytest.mark.parametrize(("requested_mib", "percent"), [(1221, None), (2048, 53.7109375)])
def test_the_first_releases_request_is_not_believed_if_it_is_the_usage(requested_mib, percent):
    # The schedd rounds 1100 MiB up to 1,250,000 KiB, of which MemoryUsage makes 1221.
    job = replace(
        RELEASED, memory_requested_bytes=requested_mib << 20, memory_used_bytes=1100 << 20
    )
    assert summary_of([job])["memory_used_percent"] == pytest.approx(percent)


@pytest.mark.parametrize("count", [0, 1])
def test_a_figure_that_no_job_has_is_null(count):
    ad = finished(RemoteWallClockTime=None, CumulativeRemoteUserCpu=None)
    job = finished_job(AdReader(HistoryAd).read(ad), POOL, settings())
    summary = summary_of([job] * count, Period(0, END))
    for row in (summary, *summary["users"], *summary["accounts"]):
        figures = {k: v for k, v in row.items() if k.endswith(("_hours", "_percent"))}
        assert {v for k, v in figures.items() if not k.startswith("jobs_with")} == {None}
        assert row["jobs"] == count


def test_cpu_time_that_no_node_can_give_is_in_no_total():
    jobs = [RELEASED, replace(RELEASED, job_id="b", cpu_seconds=1e15)]
    summary = summary_of(jobs)
    assert summary["cpu_hours"] == pytest.approx(RELEASED.cpu_seconds / 3600)
    assert (summary["jobs"], summary["jobs_with_cpu_hours"]) == (2, 1)
