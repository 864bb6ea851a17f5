"""A running watcher, as folders come and go."""

import contextlib
import shutil
import threading
import time

import pytest

from jobtide.events import CgroupEnd, CgroupSample, CgroupStart
from jobtide.producers.node_watcher import notifications
from jobtide.producers.node_watcher import service as node_watcher
from jobtide.producers.node_watcher.service import Watcher
from jobtide.runtime.errors import JobtideError
from jobtide.runtime.health import Health
from jobtide.runtime.settings import Nodes
from tests.support import eventually
from tests.support.trees import V2_JOB, place, v2, v2_step, write_tree

SCOPE = V2_JOB.rpartition("/")[0]


class Node:
    def __init__(self, root):
        self.root = root
        self.events = []
        self.state = {}
        self.health = Health("test", 1)
        write_tree(root, v2(f"{SCOPE}/job_1"))

    @contextlib.contextmanager
    def watched(self, interval=0.1):
        def output(events, state):
            self.events += events
            self.state = {k: v for k, v in (self.state | state).items() if v}

        settings = Nodes(cgroup_root=str(self.root), proc_root=str(self.root), interval=interval)
        stop, before = threading.Event(), len(self.of(CgroupSample, "1"))
        thread = threading.Thread(
            target=Watcher(settings, output, self.health, self.state).run, args=(stop,)
        )
        thread.start()
        try:
            eventually(lambda: len(self.of(CgroupSample, "1")) > before, pause=0.02)
            yield
        finally:
            stop.set()
            thread.join()

    def of(self, kind, job="7", step=None):
        return [e for e in self.events if isinstance(e, kind) and (e.job_id, e.step) == (job, step)]

    def wait_for(self, kind, count=1, **which):
        return eventually(
            lambda: len(found := self.of(kind, **which)) >= count and found, pause=0.02
        )


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_a_job_that_is_made_removed_and_made_again_is_two_runs(node):
    with node.watched():
        for run, cpu in enumerate((50, 1), 1):
            place(node.root, V2_JOB, v2_step(cpu=cpu))
            eventually(
                lambda cpu=cpu: any(each.cpu_seconds == cpu for each in node.of(CgroupSample))
            )
            shutil.rmtree(node.root / V2_JOB)
            node.wait_for(CgroupEnd, run)
    first, second = node.of(CgroupStart)
    assert first.start_epoch < second.start_epoch
    assert not first.found_at_start_up
    assert [end.cpu_seconds for end in node.of(CgroupEnd)] == [50, 1]


def test_mkdir_and_rmdir_at_once_give_a_start_and_an_end(node):
    with node.watched(interval=3600):
        for number in range(100, 130):
            (node.root / SCOPE / f"job_{number}").mkdir()
            (node.root / SCOPE / f"job_{number}").rmdir()
        node.wait_for(CgroupEnd, job="129")
    for number in map(str, range(100, 130)):
        (end,) = node.of(CgroupEnd, number)
        assert (len(node.of(CgroupStart, number)), end.final, end.cpu_seconds) == (1, False, None)


def test_nothing_is_lost_or_doubled_while_the_watches_are_renewed(node, monkeypatch):
    monkeypatch.setattr(node_watcher, "_REMOVALS_PER_WATCH", 5)
    numbers = [str(number) for number in range(100, 300)]
    with node.watched(interval=0.3):
        for number in numbers:
            (node.root / SCOPE / f"job_{number}").mkdir()
            (node.root / SCOPE / f"job_{number}").rmdir()
            time.sleep(0.005)
        node.wait_for(CgroupEnd, job="299")
    assert {(len(node.of(CgroupStart, n)), len(node.of(CgroupEnd, n))) for n in numbers} == {(1, 1)}


def test_on_v2_the_final_counters_are_read_when_the_last_process_ends(node):
    write_tree(
        node.root, v2_step(pids=[5]) | {f"{V2_JOB}/step_0/user/cgroup.events": "populated 1\n"}
    )
    with node.watched(interval=3600):
        write_tree(
            node.root, v2_step(cpu=9) | {f"{V2_JOB}/step_0/user/cgroup.events": "populated 0\n"}
        )
        # Notifications are handled in order.
        (node.root / SCOPE / "job_8").mkdir()
        node.wait_for(CgroupStart, job="8")
        shutil.rmtree(node.root / V2_JOB)
        node.wait_for(CgroupEnd)
    ends = node.of(CgroupEnd, step="0") + node.of(CgroupEnd)
    assert [(end.cpu_seconds, end.final) for end in ends] == [(9, True), (9, True)]


def test_the_rescan_mends_what_inotify_loses(node, monkeypatch):
    monkeypatch.setattr(notifications._Handler, "dispatch", lambda self, event: None)
    with node.watched():
        place(node.root, V2_JOB, v2_step())
        node.wait_for(CgroupSample, step="0")
        shutil.rmtree(node.root / V2_JOB)
        node.wait_for(CgroupEnd)
    assert [
        len(node.of(kind, step=s)) for kind in (CgroupStart, CgroupEnd) for s in (None, "0")
    ] == [1] * 4


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_observer_ends_the_watcher(node, monkeypatch):
    monkeypatch.setattr(notifications._Handler, "dispatch", lambda self, event: 1 / 0)
    settings = Nodes(cgroup_root=str(node.root), proc_root=str(node.root))
    watcher = Watcher(
        settings, lambda events, state: (node.root / V2_JOB).mkdir(exist_ok=True), node.health, {}
    )
    with pytest.raises(JobtideError, match="the inotify observer has died"):
        watcher.run(threading.Event())


def test_a_tree_that_goes_and_comes_back_is_watched_again(node):
    with node.watched():
        shutil.rmtree(node.root / "system.slice")
        node.wait_for(CgroupEnd, job="1")
        place(node.root, "system.slice", v2_step())
        node.wait_for(CgroupSample, step="0")


def test_a_restart_neither_repeats_a_start_nor_loses_an_end(node):
    write_tree(node.root, v2_step(cpu=5) | v2_step(f"{SCOPE}/job_8", cpu=50) | v2(f"{SCOPE}/job_9"))
    with node.watched():
        node.wait_for(CgroupSample)
    shutil.rmtree(node.root / V2_JOB)
    shutil.rmtree(node.root / SCOPE / "job_8")
    write_tree(node.root, v2_step(f"{SCOPE}/job_8", cpu=1))
    with node.watched():
        node.wait_for(CgroupStart, 2, job="8")
    counts = {job: (len(node.of(CgroupStart, job)), len(node.of(CgroupEnd, job))) for job in "789"}
    assert counts == {"7": (1, 1), "8": (2, 1), "9": (1, 0)}
    (end,) = node.of(CgroupEnd, step="0")
    assert (end.cpu_seconds, end.final) == (5, False)
