"""The logs of real pools of both releases, in each format, for each kind of job and node."""

import re
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from tests.servers import scratch
from tests.servers.condor import AP1, CURRENT, STABLE, CondorPool
from tests.support import eventually
from tests.support.job_logs import assert_readers_agree, their_events
from tests.support.lifecycle import reported_by_command, sequences, states_of, summaries

CONFIG = """
EVENT_LOG = $(LOG)/EventLog
EVENT_LOG_MAX_SIZE = 40000
EVENT_LOG_MAX_ROTATIONS = 50
EVENT_LOG_JOB_AD_INFORMATION_ATTRS = GlobalJobId, Owner, Cmd, DAGManJobId, TotalSubmitProcs
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_USE_STRICT = 0
DAGMAN_MAX_SUBMIT_ATTEMPTS = 1
DedicatedScheduler = "DedicatedScheduler@ap1@example.org"
STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler
"""
# The formats of the schedd's log and of the users' text logs. test_lifecycle.py has the defaults.
OPTIONS = {
    STABLE: ("XML", "LEGACY"),
    CURRENT: ("JSON, UTC, SUB_SECOND", "ISO_DATE, UTC, SUB_SECOND"),
}
# Each job's own log, with the value of UserLogUseXML that chooses its format.
JOB_LOGS = {"text.log": 0, "xml.log": 1, "json.log": 2}
REASON = 'a <b> & "c" \\ zürich'
# HTCondor drops a hold reason like the one above.
HOLD_REASON = "x <y> & z"
FILES = {
    "one.sub": "executable = exit.sh\narguments = $(code:0)\nqueue\n",
    "two.sub": "executable = exit.sh\narguments = 0\nqueue 2\n",
    "factory.sub": "executable = exit.sh\narguments = 0\nmax_materialize = 1\nqueue 2\n",
    "inner.dag": "JOB inner one.sub\n",
    "d.dag": """
JOB retried one.sub
VARS retried code="1"
RETRY retried 1
JOB noop one.sub NOOP
JOB gate one.sub NOOP
SCRIPT POST gate /bin/false
JOB pair two.sub
SCRIPT POST pair /bin/false
JOB factory factory.sub
JOB skipped one.sub
SCRIPT PRE skipped /bin/false
PRE_SKIP skipped 1
JOB unsubmitted missing.sub
SCRIPT POST unsubmitted /bin/false
SUBDAG EXTERNAL sub inner.dag
""",
}
PARALLEL = """universe = parallel
executable = exit.sh
arguments = 0
log = parallel.log
machine_count = $(nodes)
queue nodes in 1, 2
"""


def submit_jobs(pool, log):
    job = {"executable": "exit.sh", "log": log, "MY_UserLogUseXML": JOB_LOGS[log]}
    clusters = {
        "retried": pool.submit("3", max_retries=1, **job),
        "factory": pool.submit("0", count=2, max_materialize=1, **job),
        "released": pool.submit("0", hold="true", **job),
        "removed": pool.submit("0", requirements="false", **job),
        "killed": pool.submit("kill", **job),
    }
    pool.run("condor_release", clusters["released"], "-reason", REASON)
    pool.run("condor_hold", clusters["removed"], "-reason", HOLD_REASON)
    # The schedd logs a hold a moment later, with the reason that the job then has.
    eventually(lambda: re.search("Job was held|JobHeldEvent", (pool.folder / log).read_text()))
    pool.run("condor_rm", clusters["removed"])
    return clusters


@contextmanager
def run_everything(suite):
    """The folder of a pool that has run everything and has stopped."""
    event_log, user_log = OPTIONS[suite]
    config = f"{CONFIG}EVENT_LOG_FORMAT_OPTIONS = {event_log}\n"
    config += f"DEFAULT_USERLOG_FORMAT_OPTIONS = {user_log}\n"
    with scratch() as folder:
        with closing(CondorPool(folder, config, suite=suite)) as pool:
            (folder / "exit.sh").write_text("#!/bin/sh\n[ $1 = kill ] && kill -9 $$\nexit $1\n")
            (folder / "exit.sh").chmod(0o755)
            for name, text in FILES.items():
                (folder / name).write_text(text)
            dag = re.search(r"cluster (\d+)", pool.run("condor_submit_dag", "d.dag"))[1]
            clusters = {log: submit_jobs(pool, log) for log in JOB_LOGS}
            # The schedd of 23.9 crashes on parallel jobs among other jobs' dynamic slots.
            if suite == CURRENT:
                pool.run("condor_submit", input=PARALLEL)
            eventually(lambda: not pool.queue(), 400, pause=1)
        events = reported_by_command(folder / "log/EventLog")
        yield SimpleNamespace(folder=folder, dag=f"{AP1}#{dag}", clusters=clusters, events=events)


@pytest.fixture(scope="module")
def stable():
    with run_everything(STABLE) as result:
        yield result


@pytest.fixture(scope="module")
def current():
    with run_everything(CURRENT) as result:
        yield result


@pytest.fixture(params=["stable", "current"])
def ran(request):
    return request.getfixturevalue(request.param)


def own_events(ran, log):
    return reported_by_command(ran.folder / log, "--schedd", AP1)


def task_in(events, task_id):
    (task,) = (each for each in summaries(events) if each.task_id == task_id)
    return task


def test_both_readers_agree_on_every_log(ran):
    assert list(ran.folder.glob("log/EventLog.*"))
    assert [(ran.folder / log).read_text()[0] for log in JOB_LOGS] == ["0", "<", "{"]
    for log in [ran.folder / "log/EventLog", *ran.folder.glob("*.log")]:
        assert assert_readers_agree(log) >= 3


@pytest.mark.parametrize("log", JOB_LOGS)
def test_each_format_tells_the_same_lives(ran, log):
    tasks = {name: f"{AP1}#{cluster}" for name, cluster in ran.clusters[log].items()}
    own = own_events(ran, log)
    for events in (own, ran.events):
        assert {name: [*sequences(events, task).values()] for name, task in tasks.items()} == {
            "retried": ["submitted running idle running failed"],
            "factory": ["submitted running completed"] * 2,
            "released": ["submitted idle running completed"],
            "removed": ["submitted held cancelled"],
            "killed": ["submitted running failed"],
        }
    for events in (own, ran.events, own + ran.events):
        assert task_in(events, tasks["retried"]).failures_by_exit_code == {"3": 1}
        assert task_in(events, tasks["killed"]).failures_by_exit_code == {"signal 9": 1}
        assert task_in(events, tasks["killed"]).failures_by_node == {"node1.example.org": 1}
        factory = task_in(events, tasks["factory"])
        assert (factory.state, factory.jobs, factory.progress_percent) == ("closed", 2, 100)
    reasons = [getattr(event, "backend_reason", None) or "" for event in own]
    assert {REASON, HOLD_REASON} <= {reason.partition(" (by user")[0] for reason in reasons}


def test_a_dag_has_the_verdicts_that_dagman_gave(ran):
    own = own_events(ran, "d.dag.nodes.log")
    final = {job: life.split()[-1] for job, life in sequences(own, ran.dag).items()}
    rescue = (ran.folder / "d.dag.rescue001").read_text()
    done = set(re.findall(r"(?m)^DONE (\S+)", rescue))
    assert done == {"noop", "factory", "skipped", "sub"}
    jobs = [
        "retried",
        "noop",
        "gate",
        "pair",
        "pair.1",
        "factory",
        "factory.1",
        "skipped",
        "unsubmitted",
        "sub",
    ]
    assert final == {j: "completed" if j.partition(".")[0] in done else "failed" for j in jobs}
    for events in (own, own + ran.events):
        task = task_in(events, ran.dag)
        assert states_of(task) == {"completed": 5, "failed": 5}
        assert (task.state, task.progress_percent) == ("failed", None)


def test_a_sub_dag_is_a_task_and_a_node_of_its_parent(ran):
    assert sequences(ran.events, ran.dag)["sub"] == "submitted running completed"
    cluster = their_events(ran.folder / "inner.dag.dagman.log")[0].cluster
    inner = task_in(ran.events, f"{AP1}#{cluster}")
    assert (inner.state, inner.jobs, inner.progress_percent) == ("completed", 1, 100)


def test_a_parallel_job_is_one_job_on_its_first_node(current):
    cluster = their_events(current.folder / "parallel.log")[0].cluster
    own = own_events(current, "parallel.log")
    assert own[-1].node == "node1.example.org"
    for events in (own, current.events):
        task = task_in(events, f"{AP1}#{cluster}")
        assert (task.jobs, states_of(task)) == (1, {"completed": 1})
