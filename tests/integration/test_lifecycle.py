"""The lifecycle reporter on a real schedd's event log, which rotates every few events."""

from contextlib import closing

import pytest

from tests.servers import scratch
from tests.servers.condor import AP1, CondorPool
from tests.support import eventually, jobtide, json_lines
from tests.support.job_logs import assert_readers_agree

CONFIG = """
EVENT_LOG = $(LOG)/EventLog
EVENT_LOG_MAX_SIZE = 6000
EVENT_LOG_MAX_ROTATIONS = 50
EVENT_LOG_JOB_AD_INFORMATION_ATTRS = GlobalJobId, Owner, Cmd, DAGManJobId, TotalSubmitProcs, \\
    JobtideApplication
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_USE_STRICT = 0
"""
# By its first argument a job succeeds, fails, or waits in its first run to be interfered with.
JOB = '#!/bin/sh\n[ "$1" -gt 1 ] || exit $(($1 * 7))\n[ -e ran$1 ] || { touch ran$1; sleep 600; }\n'


@pytest.fixture(scope="module")
def pool():
    with scratch() as folder, closing(CondorPool(folder, CONFIG)) as server:
        (folder / "job.sh").write_text(JOB)
        (folder / "job.sh").chmod(0o755)
        yield server


def progress(deployment, task):
    tasks = json_lines(deployment.run("progress", "--json").stdout)
    return next((each for each in tasks if each["task_id"] == task), {})


def sequences(events, task):
    found = {}
    for event in {event["id"]: event for event in events}.values():
        if event["type"] == "JobStatus" and event["task_id"] == task:
            found.setdefault(event["job"], []).append(event["state"])
    return {job: " ".join(states) for job, states in found.items()}


def test_a_cluster_is_followed_through_rotations_and_kills(deployment, pool):
    command = ["lifecycle-reporter", "--log", pool.folder / "log/EventLog"]
    reporter = deployment.start(*command)
    cluster = pool.submit("$(ProcId)", count=5, executable="job.sh", MY_JobtideApplication='"reco"')
    task = f"{AP1}#{cluster}"
    eventually(lambda: progress(deployment, task).get("states", {}).get("running") == 3)
    eventually(lambda: len(list(pool.folder.glob("ran?"))) == 3)
    reporter.kill()
    for tool, proc in (("condor_hold", 2), ("condor_vacate_job", 3), ("condor_rm", 4)):
        pool.run(tool, f"{cluster}.{proc}")
    reporter.start()
    eventually(lambda: progress(deployment, task)["states"]["held"])
    reporter.kill()
    pool.run("condor_release", f"{cluster}.2")
    reporter.start()
    eventually(lambda: progress(deployment, task)["progress_percent"] == 100)

    assert len(list(pool.folder.glob("log/EventLog.*"))) >= 2
    assert list(sequences(deployment.events("lifecycle"), task).values()) == [
        "submitted running completed",
        "submitted running failed",
        "submitted running held idle running completed",
        "submitted running idle running completed",
        "submitted running cancelled",
    ]
    summary = progress(deployment, task)
    assert {k: n for k, n in summary["states"].items() if n} == {
        "completed": 3,
        "failed": 1,
        "cancelled": 1,
    }
    assert (summary["failures_by_exit_code"], summary["failures_by_node"]) == (
        {"7": 1},
        {"node1.example.org": 1},
    )
    assert (summary["application"], summary["owner"]) == ("reco", pool.user)
    assert deployment.events("findings") == []

    deployment.run(*command, "--once", "--state-directory", deployment.folder / "anew")
    assert progress(deployment, task) == summary
    eventually(lambda: not pool.queue())
    assert_readers_agree(pool.folder / "log/EventLog")


def test_a_dag_is_one_task_and_its_manager_no_job(deployment, pool):
    (pool.folder / "node.sub").write_text("executable = job.sh\narguments = $(kind)\nqueue\n")
    nodes = "".join(
        f'JOB {name} node.sub\nVARS {name} kind="{int(name == "C")}"\n' for name in "ABC"
    )
    (pool.folder / "d.dag").write_text(f"{nodes}PARENT A CHILD B C\nRETRY C 1\n")
    cluster = pool.run("condor_submit_dag", "d.dag").split("cluster ")[1].partition(".")[0]
    eventually(lambda: not pool.queue(), 180)

    deployment.run("lifecycle-reporter", "--log", pool.folder / "log/EventLog", "--once")
    own_log = ["--log", pool.folder / "d.dag.nodes.log", "--schedd", AP1, "--once", "--print"]
    from_own_log = json_lines(jobtide("lifecycle-reporter", *own_log).stdout)

    for events in (deployment.events("lifecycle"), from_own_log):
        assert sequences(events, f"{AP1}#{cluster}") == {
            "A": "submitted running completed",
            "B": "submitted running completed",
            "C": "submitted running failed submitted running failed",
        }
    for log in ("log/EventLog", "d.dag.nodes.log", "d.dag.dagman.log"):
        assert_readers_agree(pool.folder / log)
    summary = progress(deployment, f"{AP1}#{cluster}")
    assert summary["state"] == "failed"
    assert (summary["jobs"], summary["states"]["completed"], summary["states"]["failed"]) == (
        3,
        2,
        1,
    )
