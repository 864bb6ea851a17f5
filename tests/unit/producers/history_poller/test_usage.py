"""What a job held and used. The ads have the shapes that HTCondor 23.9 and 25.14 write."""

import pytest

from jobtide.metrics.finished_jobs import CpuUse, Unmeasured, cpu_use, held_slot, memory_use
from jobtide.producers.history_poller.ads import finished_job
from jobtide.producers.history_poller.history_ad import HistoryAd
from jobtide.sources.condor.ads import AdReader
from tests.support.ads import POOL, settings
from tests.support.history import finished

USAGE = {
    "ResidentSetSize_RAW": 1_000_000,
    "ResidentSetSize": 1_000_000,
    "MemoryUsage": "/Expr((ResidentSetSize + 1023) / 1024)/",
}
PARALLEL = {
    "JobUniverse": 11,
    "CpusProvisioned": None,
    "MachineAttrCpus0": 2,
    "MaxHosts": 3,
    "AllRemoteHosts": "slot1@a,slot2@a,slot1@b",
    "RemoteUserCpu": 5400,
    "CumulativeRemoteUserCpu": 1800,
}
RESTARTED = {"NumJobStarts": 2, "RemoteWallClockTime": 4000, "LastRemoteWallClockTime": 1000}
REMOVED = {"JobStatus": 3, "CommittedTime": 0, "ExitCode": None}


def event(**attributes):
    """A job that held 2 cores for 1000 s and used one, unless the attributes say otherwise."""
    ad = finished(runtime=1000, **{"JobUniverse": 5} | attributes)
    return finished_job(AdReader(HistoryAd).read(ad), POOL, settings())


def cpu(**attributes):
    return cpu_use(event(**attributes), settings())


@pytest.mark.parametrize(
    "kind",
    [{}, {"WantDocker": True}, {"WantContainer": True}, {"JobUniverse": 10}, {"JobUniverse": 13}],
)
def test_vanilla_docker_container_java_and_vm_jobs_hold_their_slot(kind):
    assert cpu(**kind) == CpuUse(1000, 2000)


@pytest.mark.parametrize("universe", [7, 9, 12])
def test_scheduler_grid_and_local_jobs_hold_no_cores(universe):
    job = event(JobUniverse=universe, CommittedTime=0, CumulativeRemoteUserCpu=0, RemoteUserCpu=0)
    assert not held_slot(job)
    assert (job.cores, job.core_seconds, job.cpu_seconds) == (None, None, None)
    assert job.runtime_seconds == 1000


def test_a_parallel_job_holds_every_slot_and_has_the_cpu_time_of_every_node():
    job = event(**PARALLEL, **USAGE, RequestMemory=2048)
    assert (job.cores, job.slots, job.hosts) == (6, 3, ("a", "b"))
    assert cpu_use(job, settings()) == CpuUse(5400, 6000)
    assert memory_use(job) == Unmeasured.SEVERAL_SLOTS


@pytest.mark.parametrize(
    ("version", "sums"),
    [("23.9.6", False), ("24.0.19", False), ("24.0.20", True), ("25.8.2", False), ("26.0.1", True)],
)
def test_a_parallel_job_has_no_cpu_time_from_a_release_that_drops_nodes(version, sums):
    job = event(**PARALLEL, CondorVersion=f"$CondorVersion: {version} 2026-07-12 $")
    assert (job.core_seconds, job.cpu_seconds) == (6000, 5400 if sums else None)


def test_the_cores_of_a_parallel_job_with_several_procs_are_unknown():
    assert cpu(**PARALLEL | {"MaxHosts": 1}) == Unmeasured.NO_CORES


def test_a_restarted_parallel_job_is_measured_over_its_last_run():
    assert cpu(**PARALLEL, **RESTARTED) == CpuUse(5400, 6000)


def test_cpu_time_of_the_last_run_alone_is_a_gap_if_that_runs_length_is_unknown():
    last_only = {"CumulativeRemoteUserCpu": None, "RemoteUserCpu": 900}
    unknown = RESTARTED | {"LastRemoteWallClockTime": None}
    assert cpu(**unknown, **last_only) == Unmeasured.NO_CPU_TIME


@pytest.mark.parametrize(("weight", "held", "lost"), [(4, 7000, 3000), (1, 16000, 12000)])
def test_runs_with_different_cores_count_each_if_slots_weigh_their_cores(weight, held, lost):
    weighted = {"MachineAttrSlotWeight0": weight, "CumulativeSlotTime": 3000 + 1000 * weight}
    job = event(**RESTARTED, **weighted, CpusProvisioned=4)
    assert (job.core_seconds, job.lost_core_seconds, job.wall_seconds) == (held, lost, 4000)


def test_a_run_that_failed_before_its_program_started_is_lost():
    job = event(**RESTARTED | {"NumJobStarts": 1}, NumShadowStarts=4)
    assert (job.runs, job.lost_core_seconds) == (1, 6000)


def test_a_checkpoint_saves_part_of_an_earlier_run_and_its_upload_is_no_restart():
    assert event(**RESTARTED, CommittedTime=3500).lost_core_seconds == 1000
    assert event(**RESTARTED, CommittedTime=900).lost_core_seconds == 6000
    assert event(CommittedTime=900).lost_core_seconds == 0


def test_a_suspended_job_goes_on_holding_its_cores():
    job = event(CumulativeSuspensionTime=400, CommittedSuspensionTime=400)
    assert (job.core_seconds, job.runtime_seconds) == (2000, 600)


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"StatsLifetimeStarter": 999, "ActivationExecutionDuration": 999}, CpuUse(1000, 2000)),
        ({"StatsLifetimeStarter": 600}, CpuUse(1000, 1200)),
        ({"StatsLifetimeStarter": 600, "ActivationExecutionDuration": 100}, CpuUse(1000, 1200)),
        ({"RemoteUserCpu": 0, "CumulativeRemoteUserCpu": 0}, Unmeasured.NO_CPU_TIME),
        (RESTARTED | {"RemoteUserCpu": 0, "StatsLifetimeStarter": 3000}, CpuUse(1000, 6000)),
    ],
    ids=["final", "old", "old after a checkpoint", "never sampled", "last run never sampled"],
)
def test_a_removed_job_is_measured_up_to_its_last_sample(sample, expected):
    assert cpu(**REMOVED | {"RemoteUserCpu": 1000} | sample) == expected


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ({}, CpuUse(0, 2000)),
        ({"WantDocker": True} | USAGE, CpuUse(0, 2000)),
        ({"WantDocker": True}, Unmeasured.NO_CPU_TIME),
        ({"JobUniverse": 13}, Unmeasured.NO_CPU_TIME),
    ],
)
def test_a_completed_jobs_zero_counts_unless_it_was_too_short_to_be_sampled(kind, expected):
    assert cpu(RemoteUserCpu=0, CumulativeRemoteUserCpu=0, **kind) == expected


def test_negative_and_unreadable_times_are_gaps():
    assert cpu(CumulativeRemoteSysCpu="n/a") == Unmeasured.NO_CPU_TIME
    assert cpu(CumulativeRemoteUserCpu=-5) == Unmeasured.NO_CPU_TIME
    assert cpu(RemoteWallClockTime=-5) == Unmeasured.NO_CORES


@pytest.mark.parametrize(
    ("request_memory", "mib"),
    [
        ("/Expr(ifthenelse(MemoryUsage isnt undefined,MemoryUsage,1))/", 4096),
        ("/Expr(MemoryUsage * 3 / 2)/", 4096),
        (977, 4096),  # the default, as the bindings evaluate it
        (8192, 4096),  # raised after the run
        ("/Expr(2 * 1024)/", 2048),
        (2048, 2048),
    ],
)
def test_a_memory_request_that_follows_usage_gives_way_to_the_slots_size(request_memory, mib):
    job = event(**USAGE, RequestMemory=request_memory, MemoryProvisioned=4096)
    assert job.memory_requested_bytes == mib << 20


def test_a_memory_request_that_follows_usage_is_a_gap_without_the_slots_size():
    assert memory_use(event(**USAGE, RequestMemory=977)) == Unmeasured.NO_MEMORY_REQUEST


def test_the_slots_cores_count_whatever_the_request_has_become():
    assert event(RequestCpus="/Expr(NumJobStarts * 8)/").cores == 2


def test_a_wall_time_that_is_longer_than_the_jobs_life_is_a_gap():
    assert event(RemoteWallClockTime=1_750_000_000).core_seconds is None
