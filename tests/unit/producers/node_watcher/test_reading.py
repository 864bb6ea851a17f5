"""What a watcher makes of the trees that are there."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.events import CgroupSample, CgroupStart
from jobtide.producers.node_watcher.service import Watcher
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Nodes
from tests.support import complaint, jobtide, json_lines
from tests.support.trees import MIB, V2_JOB, v1, v2, v2_step, write_tree


def seen(folder, files, processes=None, **settings):
    """{(event's class, job, step): event}"""
    write_tree(folder / "cgroup", files)
    write_tree(folder / "proc", processes or {})
    nodes = Nodes(cgroup_root=str(folder / "cgroup"), proc_root=str(folder / "proc"), **settings)
    events = []
    Watcher(nodes, lambda new, _: events.extend(new), Health("test", 1), {}).once()
    found = {(type(event), event.job_id, event.step): event for event in events}
    assert len(found) == len(events)
    return found


def test_page_cache_is_told_from_what_the_job_needs(tmp_path):
    events = seen(tmp_path, v2_step(rss=10**9, cache=9 * 10**9, cpus="0-2,8", limit=16 << 30))
    sample, start = events[CgroupSample, "7", None], events[CgroupStart, "7", "0"]
    assert (sample.rss_bytes, sample.memory_bytes) == (10**9, 10**10)
    assert (sample.cpu_seconds, sample.user_cpu_seconds, sample.system_cpu_seconds) == (2, 1.5, 0.5)
    assert (start.cpus, start.memory_limit_bytes) == ((0, 1, 2, 8), 16 << 30)
    assert start.found_at_start_up
    assert start.memory_soft_limit_bytes is None


@pytest.mark.parametrize(
    "files",
    [
        v1("slurm_node1/uid_1/job_2") | v1("slurm_node1/system") | v1("slurm_node1/odd"),
        v1("slurm/uid_1/job_2", cpuacct="cpu,cpuacct") | v1("slurm/uid_1/job_"),
        v2("system.slice/node1_slurmstepd.scope/job_2")
        | v2("system.slice/node1_slurmstepd.scope/system")
        | v2("system.slice/node1_slurmstepd.scope/odd"),
        v2("site.slice/hpc.slice/slurmstepd.scope/job_2")
        | v2("site.slice/hpc.slice/slurmstepd.scope/odd"),
        v1("slurm_node1/uid_1/job_2") | v2("node1_slurmstepd.scope/job_2") | v1("slurm_node1/odd"),
    ],
    ids=["v1", "v1 with joint controllers", "v2", "v2 in another slice", "both"],
)
def test_each_layout_gives_the_job_once_and_reports_what_it_does_not_know(tmp_path, caplog, files):
    events = seen(tmp_path, files)
    assert list(events) == [(CgroupStart, "2", None), (CgroupSample, "2", None)]
    assert events[CgroupSample, "2", None].cpu_seconds == 2
    assert events[CgroupStart, "2", None].memory_limit_bytes is None
    assert ["unknown cgroup layout" in message for message in caplog.messages] == [True]


def test_several_slurmd_on_a_host_are_told_apart(tmp_path):
    events = seen(tmp_path, v1("slurm_a/uid_1/job_2") | v1("slurm_b/uid_1/job_3"), name="host")
    assert {(event.node, event.job_id) for event in events.values()} == {("a", "2"), ("b", "3")}


@pytest.mark.parametrize(
    ("title", "job_id"), [("slurmstepd: [42.0]", "42"), ("", "s5K1KKYAYG5D00")]
)
def test_an_opaque_folder_is_found_under_its_job_id_where_proc_tells_it(tmp_path, title, job_id):
    job = "system.slice/slurmstepd.scope/s5K1KKYAYG5D00"
    files = v2_step(job) | v2(f"{job}/step_0/slurm", pids=[99])
    assert (CgroupSample, job_id, "0") in seen(tmp_path, files, {"99/cmdline": title})


def test_the_user_and_gpus_come_from_the_processes(tmp_path):
    processes = {
        "5/status": "Name:\tsrun\nUid:\t0\t0\t0\t0\n",
        "6/status": "Name:\tload\nUid:\t4321\t4321\t4321\t4321\n",
        "6/environ": "SLURM_JOB_ID=7\0SLURM_JOB_GPUS=1,3\0SECRET=x\0",
    }
    start = seen(tmp_path, v2_step(pids=[5, 6]), processes)[CgroupStart, "7", None]
    # Where the test is not root, it owns the task's folder.
    assert (start.uid, start.gpus) == (os.getuid() or 4321, ("1", "3"))


@pytest.mark.parametrize(
    "files",
    [
        v1("htcondor/condor_var_lib_condor_execute_slot1_1@wn1.example.org", pids=[9]),
        v2("system.slice/condor.service/htcondor/condor_execute_slot1@wn1", pids=[9]),
        v2("system.slice/htcondor/_execute_slot1_1@wn1.slice")
        | v2(
            "system.slice/htcondor/_execute_slot1_1@wn1.slice/_execute_slot1_1@wn1.scope", pids=[9]
        ),
    ],
    ids=["v1", "23.8", "24.8"],
)
def test_an_htcondor_cgroup_is_mapped_to_its_global_job_id(tmp_path, files):
    assert seen(tmp_path, files) == {}
    write_tree(tmp_path, {"dir_1/.job.ad": 'Args = "x"\nGlobalJobId = "ap1.example.org#1.0#17"\n'})
    events = seen(tmp_path, files, {"9/environ": f"_CONDOR_JOB_AD={tmp_path}/dir_1/.job.ad\0"})
    sample = events[CgroupSample, "ap1.example.org#1.0#17", None]
    assert (sample.scheduler, sample.cpu_seconds, len(events)) == ("htcondor", 2, 2)


def test_a_job_ad_that_is_a_pipe_hangs_nothing(tmp_path):
    os.mkfifo(tmp_path / ".job.ad")
    environ = {"9/environ": f"_CONDOR_JOB_AD={tmp_path}/.job.ad\0"}
    assert seen(tmp_path, v1("htcondor/condor_slot1@wn1", pids=[9]), environ) == {}


def test_misnumbered_tasks_are_counted_once_under_their_ranks(tmp_path):
    files = v2_step()
    for number, rss in enumerate([MIB, 2 * MIB, 0, 0]):
        files |= v2(f"{V2_JOB}/step_0/user/task_{number}", cpu=bool(rss), rss=rss)
    files |= v2(f"{V2_JOB}/step_0/user/task_special")
    tasks = seen(tmp_path, files)[CgroupSample, "7", "0"].tasks
    assert [(task.task, task.rss_bytes) for task in tasks] == [(2, MIB), (3, 2 * MIB)]


def test_on_v1_kills_are_summed_from_the_tasks(tmp_path):
    job = "slurm/uid_1/job_2"
    events = seen(tmp_path, v1(job) | v1(f"{job}/step_0") | v1(f"{job}/step_0/task_0", kills=2))
    assert [events[CgroupSample, "2", step].oom_kills for step in (None, "0")] == [2, 2]


@given(
    st.sampled_from(sorted(v2(V2_JOB))), st.sampled_from([None, "", "\n", "junk", "-1", "9" * 40])
)
def test_a_missing_empty_or_odd_file_gives_null_and_stops_nothing(tmp_path_factory, name, content):
    files = {k: v for k, v in (v2_step() | {name: content}).items() if v is not None}
    events = seen(tmp_path_factory.mktemp("tree"), files)
    sample = events[CgroupSample, "7", None]
    assert sample.cpu_seconds == (None if name.endswith("cpu.stat") else 2)
    assert sample.rss_bytes == (None if name.endswith("memory.stat") else MIB)
    assert sample.memory_bytes == (None if name.endswith("memory.current") else MIB)
    assert events[CgroupSample, "7", "0"].rss_bytes == MIB


def test_each_kind_of_event_has_a_switch(tmp_path):
    events = seen(tmp_path, v2_step(), job_events=False, step_samples=False)
    assert set(events) == {(CgroupStart, "7", "0"), (CgroupSample, "7", None)}


def test_stat_reads_what_watchers_printed(tmp_path):
    arguments = []
    for node, rss in (("a", 10 * MIB), ("b", 30 * MIB)):
        write_tree(tmp_path / node, v2_step(rss=rss))
        printed = jobtide(
            "node-watcher", "--cgroup-root", tmp_path / node, "--node", node, "--once", "--print"
        )
        (tmp_path / f"{node}.jsonl").write_text(
            printed.stdout, "utf-16" if node == "a" else "utf-8"
        )
        arguments += ["--events", tmp_path / f"{node}.jsonl"]
    (step,) = json_lines(jobtide("stat", "7.0", *arguments, "--json").stdout)
    assert (step["max_rss_bytes"], step["max_rss_node"], step["ave_rss_bytes"]) == (
        30 * MIB,
        "b",
        20 * MIB,
    )
    assert jobtide("stat", 7, *arguments).stdout.split("\n")[1].split()[:6] == [
        "7.0",
        "running",
        "2",
        "2",
        "30.0M",
        "b",
    ]
    assert "no step of 8" in complaint("stat", 8, *arguments, status=1)
    assert "line 1: not a jobtide event" in complaint("stat", 7, "--events", __file__)
    assert "no such folder" in complaint("node-watcher", "--cgroup-root", tmp_path / "c", "--print")
