"""An HTCondor cgroup that stays in place for its slot's next job."""

import pytest

from jobtide.events import CgroupEnd, CgroupSample
from tests.support.trees import MIB, v2, write_tree
from tests.unit.producers.node_watcher.test_states import SLOT, Node


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Job 8 has run in the slot for 1000 s, and used 900 CPU seconds and 9 MiB."""
    node = Node(tmp_path, monkeypatch)
    node.create(SLOT, v2(SLOT, cpu=0, pids=[8]))
    node.wait(0)
    swept(node, 1000, cpu=900, rss=9 * MIB, pids=[8])
    return node


def swept(node, seconds, **figures):
    write_tree(node.root, v2(SLOT, **figures))
    node.now += seconds
    node.sweep()
    events, state = node.tracker.take()
    node.saved = {key: value for key, value in (node.saved | state).items() if value}
    return events


def usage(events):
    (last,) = [event for event in events if isinstance(event, CgroupSample)]
    return last.job_id, last.cpu_seconds, round(last.epoch - last.start_epoch)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("counter", "is_reset"), [(905, False), (5, True)])
def test_the_next_job_has_its_own_window_and_cpu_time(node, restarts, counter, is_reset):
    for seconds in (10, 500):
        swept(node, seconds, cpu=900, rss=9 * MIB)
    if restarts:
        node.restart()
    events = swept(node, 10, cpu=counter, rss=9 * MIB, pids=[9])
    assert usage(events) == ("ap1#9.0#1", 5, 10)
    assert events[-1].memory_peak_bytes == (9 * MIB if is_reset else None)
    swept(node, 10, cpu=counter)
    assert usage(swept(node, 10, cpu=counter + 7, pids=[8])) == ("ap1#8.0#1", 7, 10)


def test_a_job_that_follows_within_one_sweep_is_told_from_the_one_before(node):
    write_tree(node.root, v2(SLOT, cpu=902))
    node.now += 2
    node.report_emptied(SLOT)
    events = swept(node, 8, cpu=908, pids=[9])
    ends = [(each.job_id, each.cpu_seconds) for each in events if isinstance(each, CgroupEnd)]
    assert (ends, usage(events)) == ([("ap1#8.0#1", 902)], ("ap1#9.0#1", 6, 8))
