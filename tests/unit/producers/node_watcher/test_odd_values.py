"""Impossible values in a cgroup's files, and in a saved job."""

import pytest

from jobtide.events.limits import violation
from jobtide.producers.node_watcher.stored import problem_of
from tests.support.trees import v2_step
from tests.unit.producers.node_watcher.test_states import JOB, RELEASED, Node


@pytest.mark.parametrize("number", [10**15, 2**51, 2**62 - 1, 2**62, 2**70])
def test_no_number_in_a_file_makes_an_event_that_breaks_a_limit(tmp_path, monkeypatch, number):
    node = Node(tmp_path, monkeypatch)
    files = v2_step(
        JOB, rss=number, cache=number, limit=number, kills=number, cpus="0-99999," * 900
    )
    files[f"{JOB}/cpu.stat"] = f"usage_usec {number}\n"
    files[f"{JOB}/step_0/user/task_{number}/cpu.stat"] = "usage_usec 5\n"
    node.create(f"{JOB}/step_0", files)
    node.wait(1)
    node.sweep()
    node.remove(JOB)
    events, _ = node.tracker.take()
    assert [violation(event) for event in events] == [None] * 6


@pytest.mark.parametrize(
    ("key", "old", "new", "problem"),
    [
        ("slurm//job_7", b"", b"", None),
        ("slurm/job_7", b"", b"", "its key"),
        ("slurm//job_7", b"{", b"[", "no stored job"),
        ("slurm//job_7", b"job_7", b"job_\xff", "no stored job"),
        ("slurm//job_7", b'"job_id":"7"', b'"job_id":null', "without an id"),
        ("slurm//job_7", b'"step":"0"', b'"step":"5"', "mixed up"),
        ("slurm//job_7", b'"created_epoch":', b'"created_epoch":-', "start_epoch"),
    ],
)
def test_a_saved_job_that_cannot_be_used_is_named(key, old, new, problem):
    found = problem_of(key, RELEASED.replace(old, new, 1))
    assert problem in found if problem else found is None
