"""Which state counts, and when a task's total is known."""

import os
import random
import shutil

import pytest
from msgspec.structs import replace

from jobtide.events import JobStatus
from jobtide.events.lifecycle_builders import NO_RANK, JobIdentity, Rank, job_status
from jobtide.tools.progress.table import progress_table
from jobtide.tools.search import events_in
from tests.support import ROOT, jobtide, json_lines
from tests.support.lifecycle import reported_by_command, states_of, summaries
from tests.unit.producers.lifecycle_reporter.test_reporter import BODIES, entry, reported

CASES = ROOT / "tests/cases/logs"
BERLIN = os.environ | {"TZ": "Europe/Berlin"}
FAILURE = BODIES[5].replace("value 0", "value 1")


def the_task(events):
    """The only task, which must not depend on the order of delivery or on repeats."""
    (task,) = summaries(events)
    for seed in range(10):
        assert summaries(random.Random(seed).sample(events * 2, 2 * len(events))) == [task]
    return task


def as_released(events):
    """Without the fields that the first release lacks."""
    blank = {"sequence_epoch": None, "step": None, "rank": None, "ranks": None}
    return [replace(each, **blank) if isinstance(each, JobStatus) else each for each in events]


def log_events(tmp_path, *entries, name="log"):
    (tmp_path / name).write_text("".join(entries))
    return reported(tmp_path / name)


def dag_events(tmp_path, *entries, manager=8):
    events = log_events(tmp_path, entry(0, manager), entry(1, manager), name="d.dagman.log")
    return events + log_events(tmp_path, *entries, name="d.nodes.log")


def node(cluster, second=0):
    return entry(0, cluster, second, f"{BODIES[0]}\n    DAG Node: A")


def post(cluster, exit_code):
    ending = f"(1) Normal termination (return value {exit_code})"
    return entry(16, cluster, body=f"POST Script terminated.\n\t{ending}\n    DAG Node: A")


def test_new_notes_make_one_task_that_claims_no_percentage_while_it_runs():
    task = the_task(reported_by_command(CASES / "dag-notes/w.dag.nodes.log"))
    assert (task.task_id, task.jobs, states_of(task)) == ("ap1.example.org#40", 2, {"completed": 2})
    assert (task.state, task.progress_percent) == ("running", None)


def test_a_noop_node_is_a_job_with_its_post_scripts_verdict():
    task = the_task(reported_by_command(CASES / "dag-noop/w.dag.nodes.log"))
    assert (task.jobs, states_of(task)) == (2, {"completed": 1, "failed": 1})


def test_a_try_that_could_not_be_submitted_takes_its_place_among_the_others(tmp_path):
    tries = [post(-1, 2), node(9), entry(5, 9, body=FAILURE), post(-1, 2), node(10), entry(5, 10)]
    causes = [the_task(dag_events(tmp_path, *tries[:n])).failures_by_exit_code for n in range(1, 7)]
    assert causes == [{"2": 1}, {}, {"1": 1}, {"2": 1}, {}, {}]


@pytest.mark.parametrize(("manager", "first", "second"), [(8, 9, 10), (98, 99, 1)])
def test_a_retry_counts_though_the_clock_was_set_back(tmp_path, manager, first, second):
    tries = node(first, 40), entry(5, first, 50, FAILURE), node(second, 10), entry(1, second, 20)
    events = dag_events(tmp_path, *tries, manager=manager)
    assert states_of(the_task(events)) == states_of(the_task(as_released(events))) == {"running": 1}


def test_a_rescue_dag_is_a_new_task_though_the_clock_was_set_back(tmp_path):
    runs = entry(0, 8, 30), entry(5, 8, 40, FAILURE), entry(0, 10, 5)
    events = log_events(tmp_path, *runs, name="d.dagman.log")
    events += log_events(tmp_path, node(9, 35), node(11, 10), name="d.nodes.log")
    assert {(task.task_id[-2:], task.state, task.jobs) for task in summaries(events)} == {
        ("#8", "failed", 1),
        ("10", "submitted", 1),
    }


def test_a_dag_whose_manager_failed_is_failed(tmp_path):
    shutil.copytree(CASES / "dag-notes", tmp_path, dirs_exist_ok=True)
    (tmp_path / "w.dag.nodes.log").write_text("")
    with (tmp_path / "w.dag.dagman.log").open("a") as log:
        log.write(entry(5, 40, body=FAILURE))
    flags = "--log", tmp_path / "w.dag.nodes.log", "--once", "--print"
    (events := tmp_path / "events").write_text(jobtide("lifecycle-reporter", *flags).stdout)
    (task,) = json_lines(jobtide("progress", "--events", events, "--json").stdout)
    assert (task["state"], task["progress_percent"]) == ("failed", None)
    assert jobtide("progress", "--events", events).stdout.endswith("failed, total unknown\n")


def test_a_factory_has_no_total_until_it_is_closed(tmp_path):
    text = (CASES / "open-factory.log").read_text()
    task = the_task(log_events(tmp_path, text))
    assert (task.state, task.done, task.is_total_known) == ("open", 2, False)
    assert task.progress_percent is None
    assert " 2+ " in progress_table([task])
    for code, body, expected in [
        (37, "Job Materialization Paused\n\tby ana", ("paused", None)),
        (38, "Job Materialization Resumed", ("open", None)),
        (36, "Cluster removed\n\tMaterialized 2 jobs from 2 items.\tComplete", ("closed", 100)),
    ]:
        text += f"0{code} (050.-01.000) 2026-06-15 09:00:00 {body}\n...\n"
        task = the_task(log_events(tmp_path, text))
        assert (task.state, task.progress_percent) == expected


def test_a_factory_that_declares_its_total_has_it_until_it_is_removed(tmp_path):
    opened = entry(35, body="Cluster submitted from host: <192.0.2.1:9618>")
    entries = opened, entry(0), entry(28, body="Job ad\nTotalSubmitProcs = 4"), entry(9)
    assert the_task(log_events(tmp_path, *entries)).progress_percent == 25
    removed = entry(36, body="Cluster removed\n\tMaterialized 1 jobs from 1 items.\tIncomplete")
    task = the_task(log_events(tmp_path, *entries, removed))
    assert (task.jobs, task.progress_percent) == (1, 100)


def test_a_parallel_job_that_ends_before_all_its_nodes_start_is_one_job(tmp_path):
    ad = entry(28, body="Job ad\nTotalSubmitProcs = 2")
    first_node = entry(14, body="Node 0 executing on host: <192.0.2.7:9618>")
    task = the_task(log_events(tmp_path, entry(0), ad, first_node, ad, entry(5)))
    assert (task.jobs, task.progress_percent) == (1, 100)


def test_a_job_ends_in_the_second_pass_through_the_repeated_hour():
    task = the_task(reported_by_command(CASES / "clock-change.log", env=BERLIN))
    assert (states_of(task), task.updated_epoch) == ({"completed": 1}, 1792890600)


def test_the_hour_that_is_skipped_is_no_time(tmp_path):
    text = (CASES / "clock-change.log").read_text().replace("10-25", "03-29")
    (tmp_path / "log").write_text(text.replace("02:50", "01:59").replace("02:10", "03:01"))
    running, completed = reported_by_command(tmp_path / "log", env=BERLIN)[-2:]
    assert completed.epoch - running.epoch == 120


def test_a_replay_repeats_the_ids_of_the_release_and_changes_no_count():
    released = list(events_in([CASES / "clock-change.released.jsonl"]))
    replayed = reported_by_command(CASES / "clock-change.log", env=BERLIN)
    # The last one's time was wrong.
    assert [event.id for event in replayed[:-1]] == [event.id for event in released[:-1]]
    for events in (released, released + replayed):
        assert states_of(the_task(events)) == {"completed": 1}


def test_the_logs_order_decides_when_the_clock_is_set_back(tmp_path):
    events = log_events(tmp_path, entry(0, 1, 50), entry(1, 1, 55), entry(12, 1, 5))
    assert states_of(the_task(events)) == states_of(the_task(as_released(events))) == {"held": 1}


def test_a_log_that_lags_or_began_late_does_not_hide_what_another_says(tmp_path):
    early = log_events(tmp_path, entry(0, 1, 1), entry(12, 1, 2), entry(13, 1, 3), entry(1, 1, 4))
    for code, state in ((12, "held"), (5, "completed")):
        late = log_events(tmp_path, entry(0, 2, 5), entry(code, 1, 6))
        events = early + [event for event in late if event.task_id.endswith("#1")]
        assert states_of(the_task(events)) == {state: 1}
    assert states_of(the_task(as_released(events))) == {"completed": 1}


def test_a_post_script_outranks_a_log_that_lacks_it(tmp_path):
    events = dag_events(tmp_path, node(9), entry(5, 9, 30), post(9, 1))
    ad = entry(28, 9, body="Job ad\nDAGManJobId = 8")
    events += log_events(tmp_path, node(9), ad, entry(10, 9), entry(11, 9), entry(5, 9, 30))
    assert states_of(the_task(events)) == {"failed": 1}


def wrapped(start, end=None, state="completed", attempt=1, rank=NO_RANK):
    identity = JobIdentity("slurm", "test#7", "0", "7")
    common = {"attempt": attempt, "rank": rank, "node": f"node{rank.number}"}
    events = [job_status(identity, "worker", start, state="running", sequence=1, **common)]
    if end:
        events.append(job_status(identity, "worker", end, state=state, sequence=2, **common))
    return events


FIRST, SECOND = Rank("0", 0, 2), Rank("0", 1, 2)


@pytest.mark.parametrize(
    ("events", "state"),
    [
        (wrapped(1, 2, "failed", rank=FIRST) + wrapped(3, 9, rank=SECOND), "failed"),
        (wrapped(1, 5, rank=FIRST) + wrapped(2, rank=SECOND), "running"),
        (wrapped(1, 5, rank=FIRST) + wrapped(2, 6, rank=SECOND), "completed"),
        # A requeued job, on a node whose clock is behind.
        (wrapped(50, 60, "failed") + wrapped(10, attempt=2), "running"),
        (wrapped(50) + wrapped(10, 20, attempt=2), "completed"),
        # A script that tries its command again.
        (wrapped(1, 2, "failed") + wrapped(3, 4), "completed"),
        (wrapped(1, 2) + wrapped(3, 4, "failed"), "failed"),
    ],
)
def test_a_wrapped_job_has_the_verdict_of_its_latest_trys_ranks(events, state):
    assert states_of(the_task(events)) == states_of(the_task(as_released(events))) == {state: 1}


def test_a_job_is_not_completed_before_all_its_ranks_have_reported():
    assert states_of(the_task(wrapped(1, 2, rank=FIRST))) == {"running": 1}


def test_a_step_that_failed_is_not_undone_by_the_next():
    events = wrapped(1, 2, "failed", rank=Rank("0", 0, 1)) + wrapped(3, 4, rank=Rank("1", 0, 1))
    assert states_of(the_task(events)) == {"failed": 1}
