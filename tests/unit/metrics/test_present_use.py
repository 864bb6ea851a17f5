"""Which figures of a slot's ad say what a job uses now. The ads follow those of real pools."""

import pytest

from jobtide.events import JobUsage, Source
from jobtide.processors.processor.idle import IdleWatch
from jobtide.runtime.services import AGGREGATOR
from tests.support import ROOT, graphite_values, jobtide
from tests.support.ads import NOW, job, job_id, slot, verdict
from tests.support.live_ads import dated_job, dated_slot, efficiency_event, restarted_job

CASES = ROOT / "tests/cases/pools"
MIB = 1 << 20


def cores(slot_ad, job_ad):
    return efficiency_event([slot_ad], job_ad).used_cores


@pytest.mark.parametrize("skew", [0, -3600, 3600])
@pytest.mark.parametrize("age", [1, 71, 299])
def test_the_zero_that_a_slot_has_as_its_job_starts_is_a_gap_and_starts_no_idle_clock(age, skew):
    ads = [dated_slot(age, 0, skew=skew, CPUsUsage=0.0)], dated_job(age)
    event = efficiency_event(*ads)
    assert event.used_cores is None
    assert not list(IdleWatch(0, False).findings(NOW, [event]))
    assert "now.metrics.cores_used" not in verdict(ads[0], [ads[1]])[0]


@pytest.mark.parametrize("skew", [0, -3600, 3600])
@pytest.mark.parametrize("used", [0.0, 0.9])
def test_a_slots_first_real_sample_counts_at_once_and_has_its_age(used, skew):
    event = efficiency_event([dated_slot(100, 40, skew=skew, CPUsUsage=used)], dated_job(100))
    assert (event.used_cores, event.used_cores_age_seconds) == (used, 60)


@pytest.mark.parametrize(
    ("used", "age", "expected"), [(0.0, 71, None), (0.0, 400, 0), (0.5, 71, 0.5)]
)
def test_an_undated_zero_counts_once_the_slot_must_have_been_updated(used, age, expected):
    assert cores(slot(CPUsUsage=used), job(cpu=0, age=age)) == expected


def test_a_figure_from_the_input_transfer_is_not_the_executing_jobs():
    executing = dated_job(500, JobCurrentStartExecutingDate=NOW - 100)
    assert cores(dated_slot(500, 300, CPUsUsage=0.01), executing) is None


@pytest.mark.parametrize(
    ("activity", "published", "used", "expected"),
    [
        ("Suspended", 1002, 1.0, None),
        ("Suspended", 1100, 0.0, 0),
        ("Busy", 1002, 0.0, None),
        ("Busy", 1100, 1.0, 1),
        ("Retiring", 1002, 1.0, 1),
    ],
)
def test_a_figure_from_before_a_suspension_or_its_end_is_a_gap(activity, published, used, expected):
    ad = dated_slot(1200, published, changed=1000, Activity=activity, CPUsUsage=used)
    assert cores(ad, dated_job(1200, 900, 1000)) == expected


@pytest.mark.parametrize(
    ("slot_ad", "job_ad"),
    [
        (dated_slot(50, 3000), restarted_job(50, 3100)),
        (dated_slot(200, 100), restarted_job(200, 120, RemoteHost="slot1_1@wn2.example.org")),
        (dated_slot(2000, 1200), dated_job(2000)),
    ],
    ids=["earlier run", "earlier node", "silent node"],
)
def test_a_slot_ad_that_is_not_current_gives_no_use(slot_ad, job_ad):
    figures = {"CPUsUsage": 1.0, "ResidentSetSize": 1024, "GPUs": 1, "GPUsAverageUsage": 0.5}
    event = efficiency_event([slot_ad | figures], job_ad)
    assert (event.used_cores, event.memory_used_bytes, event.used_gpus) == (None, None, None)
    assert (event.cores, event.gpus) == (1, 1)


def test_a_busy_docker_job_has_no_cores_used_and_no_efficiency():
    files = ["--slots", CASES / "docker-slots.json", "--jobs", CASES / "docker-jobs.json"]
    values = graphite_values(jobtide("collect", *files, "--now", 1780000000).stdout)
    assert values["collect.condor.default.local.metrics.cores"] == 4
    assert not [path for path in values if path.endswith(("cores_used", "efficiency"))]


@pytest.mark.parametrize(
    ("used", "window", "expected"), [(0.002, None, None), (0.9, None, 0.9), (0.0, 608, 0)]
)
def test_a_docker_image_has_cores_used_where_the_startd_sees_its_processes(used, window, expected):
    ad = dated_job(1000, window=window, WantContainer=True, WantDockerImage=True)
    assert cores(dated_slot(1000, 900, CPUsUsage=used), ad) == expected


def test_a_virtual_machine_has_its_slots_figure():
    assert cores(dated_slot(400, 300, CPUsUsage=0.8), dated_job(400, JobUniverse=13)) == 0.8


@pytest.mark.parametrize(("published", "expected"), [(0, (None, None)), (350, (1.5, 3 * MIB))])
def test_a_parallel_job_has_a_figure_only_if_all_its_slots_have(published, expected):
    shared = {"GlobalJobId": job_id(1)}
    slots = [
        dated_slot(400, 390, 1, CPUsUsage=1.0, ResidentSetSize=1024, **shared),
        dated_slot(400, published, 2, CPUsUsage=0.5, **shared),
    ]
    if published:
        slots[1]["ResidentSetSize"] = 2048
    event = efficiency_event(slots, dated_job(400, JobUniverse=11, ResidentSetSize=1024))
    assert (event.used_cores, event.memory_used_bytes) == expected


@pytest.mark.parametrize(("published", "expected"), [(239, None), (539, 8 * MIB)])
def test_memory_that_may_be_from_the_first_seconds_counts_in_no_series(published, expected):
    values, _ = verdict([dated_slot(560, published, ResidentSetSize=8192)], [dated_job(560)])
    assert values.get("now.metrics.memory_used_bytes") == expected
    assert ("now.metrics.memory_held_bytes" in values) == bool(expected)


def test_the_schedds_later_sample_of_memory_is_preferred():
    ads = [dated_slot(290, 239, ResidentSetSize=8192)], dated_job(290, 8, 283, ResidentSetSize=9216)
    event = efficiency_event(*ads)
    assert (event.memory_used_bytes, event.memory_window_seconds) == (9 * MIB, 283)


@pytest.mark.parametrize(
    ("published", "in_slot", "expected"), [(0, 9216, None), (400, 1024, MIB), (400, None, None)]
)
def test_a_restarted_job_does_not_use_its_earlier_runs_memory(published, in_slot, expected):
    ads = [dated_slot(450, published, ResidentSetSize=in_slot)]
    event = efficiency_event(ads, restarted_job(450, 96, window=96, ResidentSetSize=9216))
    assert event.memory_used_bytes == expected


@pytest.mark.parametrize(
    ("published", "in_slot", "job_ad", "expected"),
    [
        (0, 0.9, dated_job(100), None),
        (60, 0.0, dated_job(100), 0),
        (60, None, restarted_job(100, 96, window=96, GPUsAverageUsage=0.9), None),
        (60, None, dated_job(100, 1, 8, GPUsAverageUsage=0.9), None),
        (60, None, dated_job(100, 1, 90, GPUsAverageUsage=0.9), 0.9),
    ],
    ids=["claim's earlier job", "idle", "earlier run", "first seconds", "from the schedd"],
)
def test_gpu_use_is_that_of_this_run(published, in_slot, job_ad, expected):
    slots = [dated_slot(100, published, GPUs=1, GPUsAverageUsage=in_slot)]
    assert efficiency_event(slots, job_ad).used_gpus == expected


@pytest.mark.parametrize("skew", [-600, 600])
@pytest.mark.parametrize(("cgroup_age", "witness"), [(100, "kernel"), (400, None)])
def test_a_cgroup_is_matched_to_the_run_by_its_nodes_clock(skew, cgroup_age, witness):
    usage = JobUsage(
        cycle=NOW,
        poll_id="poll",
        scheduler="htcondor",
        cluster="",
        job_id=job_id(1),
        start_epoch=NOW + skew - cgroup_age,
        nodes=("wn1",),
        node_cores=(1,),
        node_cpu_seconds=(50.0,),
        node_window_seconds=(100.0,),
    )
    nodes = Source(kind="nodes", name=AGGREGATOR, site=""), [usage]
    event = efficiency_event([dated_slot(100, 0, skew=skew)], restarted_job(100, 200), nodes)
    assert event.witness == witness


def test_the_event_says_whether_the_job_is_suspended():
    found = [efficiency_event([dated_slot(100, 50)], dated_job(100, JobStatus=n)) for n in (2, 7)]
    assert [event.suspended for event in found] == [False, True]
