"""State that a release wrote opens whole, and the service carries on from it."""

import pytest

from tests.released import first_release, inputs, pipeline, state_files
from tests.released.inputs import GIB, MIB, T, job_id

POOL = "collect.condor.lab.cm_example_org"


def pick(events, *names, **where):
    """These fields of each event that has those values."""
    return [
        tuple(event[name] for name in names) if len(names) > 1 else event[names[0]]
        for event in events
        if where.items() <= event.items()
    ]


# ---- The watcher's spool


def spooled_and_new(watcher):
    """The values of the first messages, as many as were spooled, and the events after them."""
    count = len(watcher.spooled)
    new = [first_release.decode(*message) for message in watcher.messages[count:]]
    return [value for value, _ in watcher.messages[:count]], new


@pytest.fixture
def watched():
    return spooled_and_new(state_files.resumed_watcher())[1]


def test_spooled_events_are_sent_first_and_as_they_were():
    watcher = state_files.resumed_watcher()
    assert spooled_and_new(watcher)[0] == watcher.spooled != []


def test_only_cgroups_that_were_not_announced_get_a_start(watched):
    starts = pick(watched, "job_id", "step", "found_at_start_up", type="CgroupStart")
    assert sorted(starts) == [("7", "1", False), (job_id(2), None, True)]


def test_announced_cgroups_are_sampled_as_the_same_run(watched):
    watcher = state_files.resumed_watcher()
    before = [first_release.decode(value, None) for value in watcher.spooled]
    same = ("start_epoch", "created_epoch", "node", "uid", "cores", "memory_limit_bytes")
    for job, step, cpu_seconds in [("7", None, 50), ("7", "0", 50), (job_id(1), None, 80)]:
        which = {"type": "CgroupSample", "job_id": job, "step": step}
        assert pick(watched, *same, **which)[0] == pick(before, *same, **which)[-1]
        assert pick(watched, "cpu_seconds", **which)[0] == cpu_seconds


def test_cgroups_that_went_meanwhile_end_with_their_stored_counters(watched):
    names = ("step", "cpu_seconds", "final", "cores", "memory_limit_bytes", "gpu_count")
    for job, cpu_seconds, is_final in [("8", 6, True), ("9", 7, False)]:
        assert pick(watched, *names, type="CgroupEnd", job_id=job) == [
            ("0", cpu_seconds, is_final, 2, GIB, 1),
            (None, cpu_seconds, is_final, 2, GIB, 2),
        ]
        (tasks,) = pick(watched, "tasks", type="CgroupEnd", job_id=job, step="0")
        assert pick(tasks, "task", "rss_bytes") == [(0, MIB), (1, 2 * MIB)]


def test_an_emptied_htcondor_cgroup_does_not_start_or_end_again(watched):
    assert set(pick(watched, "job_id")) == {"7", "8", "9", job_id(1), job_id(2)}
    assert set(pick(watched, "job_id", type="CgroupEnd")) == {"8", "9"}


def test_the_jobs_of_an_earlier_boot_end():
    watcher = state_files.resumed_watcher_after_a_reboot()
    spooled, new = spooled_and_new(watcher)
    assert spooled == watcher.spooled
    assert len(spooled) == 4
    assert pick(new, "type", "step", "cpu_seconds") == [
        ("CgroupEnd", "0", 5),
        ("CgroupEnd", None, 5),
    ]


# ---- The history poller's cursors


@pytest.mark.parametrize("label", ["", "east"])
def test_each_history_is_read_on_from_its_cursor(label):
    poller = state_files.resumed_history_poller(label)
    numbers = {"ap1": (4, 5), "down": (1, 2), "rotated": (8, 9), "young": (2,)}
    assert sorted(pick(poller.finished, "job_id")) == [
        job_id(number, f"{schedd}.example.org") for schedd in numbers for number in numbers[schedd]
    ]
    gaps = [each for each in pick(poller.finished, "job_id", "gap_since_epoch") if each[1]]
    assert gaps == [(job_id(8, "rotated.example.org"), T - 998)]


# ---- The lifecycle reporter's progress


def statuses(log, **where):
    events = state_files.resumed_reporter().events[log]
    return pick(events, "state", "sequence", "attempt", "node", type="JobStatus", **where)


def test_a_running_job_keeps_its_sequence_attempt_and_node():
    assert statuses("first.log") == [("completed", 3, 1, "wn1.example.org")]
    assert statuses("jobs.log", job="1.0") == [("completed", 5, 2, "wn1.example.org")]


def test_a_job_that_had_ended_gets_its_post_scripts_verdict():
    assert statuses("jobs.log", job="2.0") == [("failed", 4, 1, "wn1.example.org")]


def test_a_held_job_is_not_reported_as_held_again():
    assert statuses("jobs.log", job="3.0") == [("idle", 3, 0, None)]


def test_only_a_new_job_is_described_and_it_has_the_stored_submit_host():
    events = state_files.resumed_reporter().events
    assert pick(events["jobs.log"], "task_id", type="TaskMeta") == ["ap1.example.org#4"]
    assert pick(events["jobs.log"], "job", type="JobMeta") == ["4.0"]
    assert pick(events["first.log"], "type") == ["JobStatus"]


def test_a_dag_manager_is_still_not_reported_as_a_job():
    assert state_files.resumed_reporter().events["a.dag.dagman.log"] == []


def test_only_a_log_that_was_replaced_has_a_gap():
    (detail,) = pick(state_files.resumed_reporter().findings, "detail", kind="log_gap")
    assert "replaced.log" in detail


# ---- The step aggregator's jobs


@pytest.fixture
def bus():
    return pipeline.resumed()


def cycles_with_usage(bus, job):
    return [cycle - T for cycle in pick(bus.usages, "cycle", job_id=job)]


def ends(bus, job):
    """Start and end from T, and CPU seconds, of each of the job's FinishedJob events."""
    found = pick(bus.finished, "start_epoch", "end_epoch", "cpu_seconds", job_id=job)
    return [(start - T, end - T, cpu_seconds) for start, end, cpu_seconds in found]


def findings(bus, job, kind):
    return len(pick(bus.findings, "kind", job_id=job, kind=kind))


def test_a_running_job_goes_on_with_all_its_figures(bus):
    expected = {
        "site": "lab",
        "user": "ana",
        "start_epoch": T - 590,
        "nodes": ["a", "b"],
        "node_cores": [4, 4],
        "node_cpu_seconds": [570, 570],
        "node_window_seconds": [570, 570],
        "silent_nodes": [],
        "used_cores": 2,
        "rss_bytes": 2 * GIB,
        "memory_limit_bytes": 16 * GIB,
        "gpus": 2,
    }
    usage = pick(bus.usages, *expected, job_id=inputs.RUNNING, cycle=T)
    assert usage == [tuple(expected.values())]
    assert cycles_with_usage(bus, inputs.RUNNING) == [0, 60, 120, 180, 240, 300]
    assert ends(bus, inputs.RUNNING) == []


def test_an_htcondor_job_goes_on(bus):
    usage = pick(bus.usages, "scheduler", "node_cpu_seconds", job_id=job_id(9), cycle=T)
    assert usage == [("htcondor", [150])]


def test_a_kill_is_not_reported_again(bus):
    assert findings(bus, inputs.RUNNING, "oom_kill") == 0
    assert findings(bus, inputs.NEW, "oom_kill") == 1


def test_a_step_keeps_its_peaks_and_the_node_on_which_it_had_ended(bus):
    expected = {
        "ended": True,
        "start_epoch": T - 400,
        "nodes": 2,
        "tasks": 4,
        "cores": 8,
        "cpu_seconds": 770,
        "max_rss_bytes": 1.5 * GIB,
        "max_rss_task": 1,
        "max_virtual_bytes": 3 * GIB,
        "ave_pages": 3.5,
        "min_cpu_seconds": 75,
        "min_cpu_node": "b",
        "ave_cpu_seconds": 192.5,
    }
    assert pick(bus.steps, *expected, job_id=inputs.RUNNING)[-1] == tuple(expected.values())


def test_a_silent_node_stays_silent_until_it_is_lost(bus):
    assert pick(bus.usages, "silent_nodes", job_id=inputs.SILENT, cycle=T) == [["a"]]
    assert findings(bus, inputs.SILENT, "node_lost") == 1
    assert ends(bus, inputs.SILENT) == [(-590, -200, 390)]


def test_a_lost_node_is_not_lost_again_and_its_part_still_counts(bus):
    assert pick(bus.usages, "nodes", job_id=inputs.LOST, cycle=T) == [["a"]]
    assert findings(bus, inputs.LOST, "node_lost") == 0
    assert ends(bus, inputs.LOST) == [(-590, 100, 690 + 30)]


def test_a_run_that_had_ended_is_finished_once_with_its_peak(bus):
    assert cycles_with_usage(bus, inputs.ENDED) == []
    assert ends(bus, inputs.ENDED) == [(-190, -10, 180)]
    assert pick(bus.finished, "memory_used_bytes", job_id=inputs.ENDED) == [2 * GIB]


def test_a_stale_run_stays_stale_and_ends_when_it_became_empty(bus):
    assert cycles_with_usage(bus, inputs.STALE) == []
    assert findings(bus, inputs.STALE, "stale_cgroup") == 0
    assert ends(bus, inputs.STALE) == [(-590, -320, 270)]


def test_an_empty_cgroup_becomes_stale_on_time(bus):
    assert cycles_with_usage(bus, inputs.EMPTY) == [0]
    assert findings(bus, inputs.EMPTY, "stale_cgroup") == 1


def test_a_finished_run_is_not_revived_by_a_late_copy(bus):
    assert cycles_with_usage(bus, inputs.FINISHED) == []
    assert ends(bus, inputs.FINISHED) == []


def test_a_run_that_was_finished_after_the_last_commit_is_finished_again(bus):
    assert ends(bus, inputs.JUST_FINISHED) == [(-230, -50, 180)]


def test_an_earlier_stay_on_a_node_still_counts(bus):
    assert ends(bus, inputs.RETURNED) == [(-590, 40, 630 + 190 + 340)]


def test_the_state_in_the_record_of_schemas_opens(bus):
    assert pick(bus.usages, "node_cpu_seconds", job_id="7", cycle=T) == [[135.5]]
    assert pick(bus.steps, "step", "ended", job_id="7")[-1] == ("0", True)


# ---- Commits


def test_each_service_goes_on_in_its_released_group(bus):
    for before, after in zip(bus.commits_before, bus.commits, strict=True):
        assert after["offset"] > before["offset"], after


def test_the_aggregator_polls_each_cycle_after_the_one_in_its_commit(bus):
    cycles = pick(bus.polls, "cycle", poller="step-aggregator")
    assert cycles == list(range(T, pipeline.LAST_CYCLE + 1, 60))


def test_the_join_replays_its_open_cycle_and_reopens_none(bus):
    assert pick(bus.metrics, "value", cycle=T, path=f"{POOL}.join.matched") == [2]
    assert pick(bus.findings, "cycle", kind="slot_only") == [T, pipeline.LAST_CYCLE]


def test_the_rollup_writes_no_cycle_again_but_knows_which_counts_the_last_one_had(bus):
    cycles = {metric["cycle"] for metric in bus.metrics if metric["path"].startswith("collect.")}
    assert min(cycles) == T
    assert pick(bus.metrics, "cycle", "value", path=f"{POOL}.owner.ben.Running") == [(T, 0)]


def test_what_was_handled_before_the_commit_is_not_reported_again(bus):
    assert pick(bus.dead_letters, "value") == [b"new"]
    (refusal,) = pick(bus.findings, "detail", kind="refused_event")
    assert "handled before" not in refusal
    # The aggregator repeats its poll of cycle T, which it had not committed.
    assert pick(bus.findings, "cycle", kind="late_events") == [T]


def test_the_forwarder_sends_only_what_it_had_not_committed(bus):
    assert [line for line in bus.carbon if line.endswith(" 60")] == ["not.yet.sent 1 60"]
