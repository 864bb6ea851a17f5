"""A clock that is set while a job runs."""

import time

import pytest

from jobtide.events import CgroupEnd, CgroupSample
from jobtide.producers.node_watcher.layout import discover
from jobtide.producers.node_watcher.tracker import Tracker
from jobtide.runtime.settings import Nodes
from tests.support.trees import v2_step, write_tree


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_jobs_window_ignores_a_step_of_the_clock_even_across_a_restart(
    tmp_path, monkeypatch, skew
):
    def tracker(saved):
        made = Tracker(Nodes(cgroup_root=str(tmp_path), proc_root=str(tmp_path)), "node", saved)
        made.use(discover(str(tmp_path), "htcondor")[0])
        made.rescan(time.time())
        return made

    write_tree(tmp_path, v2_step())
    first = tracker({})
    first.announce_due(time.time())
    _, saved = first.take()
    monkeypatch.setattr(time, "time", lambda true=time.time: true() + skew)
    second = tracker(saved)
    (key,) = second.jobs
    second.sample(key, time.time())
    (tree,) = second.trees
    for base in tree.listed:
        for _, where in list(tree.walk(base)):
            second.deleted(tree, base, where, time.time())

    events, _ = second.take()
    assert [type(each) for each in events] == [CgroupSample] * 2 + [CgroupEnd] * 2
    assert all(-1 < each.epoch - each.start_epoch < 600 for each in events)
