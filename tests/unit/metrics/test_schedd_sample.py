"""Which CPU figures of a job's ad are measurements. The ads follow those of real pools."""

import pytest

from tests.support.ads import NOW, job_id, slot
from tests.support.live_ads import dated_job, efficiency_event, restarted_job


def efficiency(job_ad, slots=None):
    return efficiency_event(slots or [slot()], job_ad).efficiency_percent


def version(number):
    return f"$CondorVersion: {number} 2026-10-16 PackageID: {number}-1 $"


@pytest.mark.parametrize("age", [10, 96, 200, 600, 899])
@pytest.mark.parametrize("ended_runs", [96, None])
def test_an_evicted_job_is_not_measured_by_its_first_runs_window(age, ended_runs):
    assert efficiency(restarted_job(age, 96, window=96, RemoteWallClockTime=ended_runs)) is None


def test_a_restarted_job_is_measured_once_its_run_has_a_sample():
    assert efficiency(restarted_job(60, 5000, cpu=25, window=50)) == 50


@pytest.mark.parametrize(("age", "earlier"), [(610, 96), (930, 5000)])
def test_a_restarted_job_that_sleeps_is_measured_as_zero(age, earlier):
    assert efficiency(restarted_job(age, earlier, window=608)) == 0


@pytest.mark.parametrize(
    ("starts", "earlier", "age", "expected"),
    [(2, 5000, 100, 0), (1, 5000, 100, None), (2, 5000, 400, None), (2, 97, 100, None)],
)
def test_a_fresh_zero_counts_once_the_shadow_has_reported_the_start(starts, earlier, age, expected):
    ad = restarted_job(age, earlier, window=96, NumJobStarts=starts, NumShadowStarts=2)
    assert efficiency(ad) == expected


def test_a_long_input_transfer_delays_the_new_runs_first_sample():
    executing = {"JobCurrentStartExecutingDate": NOW - 500}
    assert efficiency(restarted_job(2000, 700, window=700, **executing)) is None


def test_a_run_that_is_still_transferring_input_does_not_have_the_earlier_runs_cpu_time():
    executing = {"JobCurrentStartExecutingDate": NOW - 3900}
    assert efficiency(restarted_job(200, 96, cpu=90, window=96, **executing)) is None


@pytest.mark.parametrize(
    ("since_reconnect", "cpu", "window", "expected"),
    [(4, 0, 4000, None), (800, 0, 4000, None), (100, 2475, 4950, 50), (100, 0, 4950, 0)],
)
def test_a_reconnected_shadows_zero_is_no_sample(since_reconnect, cpu, window, expected):
    ad = dated_job(5000, cpu, window, ShadowBday=NOW - since_reconnect)
    assert efficiency(ad) == expected


@pytest.mark.parametrize("status", [2, 6, 7])
def test_a_sample_counts_while_the_job_is_suspended_or_transfers_output(status):
    assert efficiency(dated_job(900, 150, 300, JobStatus=status)) == 50


@pytest.mark.parametrize(
    "kind",
    [{"WantDocker": True}, {"WantContainer": True, "WantDockerImage": True}, {"JobUniverse": 13}],
    ids=["docker", "container", "vm"],
)
def test_a_job_whose_samples_are_undated_has_an_efficiency_only_with_a_window(kind):
    assert efficiency(dated_job(1740, 600, **kind)) is None
    assert efficiency(dated_job(1740, 600, 600, **kind)) == 100


@pytest.mark.parametrize("universe", [5, 10, 11])
def test_vanilla_java_and_one_node_parallel_jobs_are_measured_alike(universe):
    assert efficiency(dated_job(900, 300, 600, JobUniverse=universe)) == 50


def parallel(hosts, release):
    slots = [slot(number, Cpus=4, GlobalJobId=job_id(1)) for number in (1, 2)]
    names = ",".join(f"slot1_{number}@wn1.example.org" for number in range(1, hosts + 1))
    attributes = {"JobUniverse": 11, "AllRemoteHosts": names, "CondorVersion": version(release)}
    return efficiency(dated_job(900, 2400, 600, **attributes), slots)


@pytest.mark.parametrize("release", ["24.0.20", "24.12.20", "25.0.10", "25.10.1", "26.0.1"])
def test_a_parallel_jobs_cpu_time_is_set_against_all_its_slots(release):
    assert parallel(2, release) == 50


@pytest.mark.parametrize("release", ["23.9.6", "24.0.19", "24.11.2", "25.0.9", "25.9.0"])
def test_a_parallel_job_is_not_measured_where_htcondor_loses_some_nodes_cpu_time(release):
    assert parallel(2, release) is None


@pytest.mark.parametrize("hosts", [3, 1000])
def test_cpu_time_of_more_slots_than_are_joined_is_no_measurement(hosts):
    assert parallel(hosts, "25.14.1") is None


@pytest.mark.parametrize(
    ("release", "number", "expected"),
    [("25.14.1", 0, None), ("25.14.1", 49, 50), ("23.9.6", 0, 50)],
)
def test_cpu_time_that_counts_a_checkpoint_twice_is_no_measurement(release, number, expected):
    ad = dated_job(900, 300, 600, CheckpointNumber=number, CondorVersion=version(release))
    assert efficiency(ad) == expected
