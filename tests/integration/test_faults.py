"""A short seeded run of tests/faults, and proof that its check can fail."""

import signal
from contextlib import closing

import pytest

from jobtide.events import DeadLetter, Finding
from jobtide.events.lifecycle_builders import JobIdentity, job_status
from tests.faults import delivery
from tests.faults.faults import KINDS
from tests.faults.nodes import NodeAllocation
from tests.faults.rig import servers
from tests.faults.run import run
from tests.faults.vitals import Reading, false_health
from tests.servers.deployment import Deployment
from tests.support import eventually
from tests.support.nodes import end


@pytest.fixture(scope="module")
def own_servers():
    pytest.importorskip("htcondor2", reason="HTCondor's bindings exist only for Linux")
    with servers() as started:
        yield started


def test_a_fault_planted_in_the_code_is_found(own_servers, tmp_path):
    _, problems = run(tmp_path, own_servers, number=1, seed=1, plant=True)

    assert problems.keys() == {"points"}
    assert any(".schedd.ap2@example_org.cores is 0.0, not 4" in each for each in problems["points"])


def test_one_fault_of_each_kind_leaves_no_wrong_point_and_loses_nothing(own_servers, tmp_path):
    figures, problems = run(tmp_path, own_servers, number=len(KINDS), seed=1)

    assert not problems, "\n".join(each for found in problems.values() for each in found[:10])
    assert figures["cycles written whole"] >= 2
    assert figures["cycles written, marked incomplete"]
    assert figures["cycles scraped"]
    assert figures["jobs followed in an event log"]
    assert figures["health readings, unhealthy"]


def test_services_end_when_told_to_although_the_broker_hangs(own_servers, tmp_path):
    with closing(Deployment(tmp_path, own_servers.kafka.address)) as deployment:
        deployment.set(demo="true", interval=1)
        deployment.run("topics")
        names = ("slot-poller", "job-poller", "node-watcher", "step-aggregator", "processor")
        processes = [deployment.start(name) for name in names]
        eventually(lambda: all(process.is_healthy() for process in processes))
        own_servers.kafka.process.child.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: not any(process.is_healthy() for process in processes))
            for process in processes:
                process.child.terminate()
            statuses = [process.child.wait(40) for process in processes]
        finally:
            own_servers.kafka.process.child.send_signal(signal.SIGCONT)
        assert 1 in statuses
        for process, status in zip(processes, statuses, strict=True):
            assert status == ("is left to the next start" in process.output())


def test_each_check_of_delivery_can_fail(tmp_path):
    def count(problems):
        return len(list(problems))

    allocations, ends = [NodeAllocation("7", "a", 4, 0)], [end(9, 1.0), end(9, 1.0, step="0")]
    assert count(delivery.wrong_ends(allocations, ends * 2)) == 0
    assert count(delivery.wrong_ends(allocations, ends[:1])) == 1
    assert count(delivery.wrong_ends(allocations, [*ends, end(10, 1.0)])) == 1
    findings = [
        Finding(cycle=6, kind="cycle_gap", detail=""),
        Finding(cycle=9, kind="odd_ad", detail=""),
    ]
    assert count(delivery.lost_cycles({3, 6, 9}, {3: {}}, findings)) == 1
    assert count(delivery.lost_points({3: {"a": 1, "b": 1}}, {3: {"a": 1}})) == 1
    letter = DeadLetter(topic="t", partition=0, offset=1, reason="", headers={})
    assert count(delivery.wrong_dead_letters([("t", 0, 2)], [letter])) == 2
    assert count(delivery.wrong_scrapes({(3, (1, 2)), (6, (1,))}, {3: {"a": 2, "b": 1}})) == 1
    identity = JobIdentity("htcondor", "ap#1", "1.0", "ap#1.0")
    life = [
        job_status(identity, "submit", sequence, state=state, sequence=sequence)
        for sequence, state in enumerate(("submitted", "cancelled", "cancelled"), 1)
    ]
    lives = (life[:2] * 2, life[:1], life)
    assert [count(delivery.wrong_lives(["ap#1.0#9"], each)) for each in lives] == [0, 1, 1]
    assert count(delivery.wrong_progress([{"task_id": "ap#1", "done": 2}], ["ap#1.0#9"])) == 1
    (tmp_path / "jobs.csv").write_text("job_id,cores,cpu_seconds\ntwice,,\ntwice,,\n7,4,2.0\n")
    assert count(delivery.wrong_report(tmp_path / "jobs.csv", ["twice", "lost"], allocations)) == 3


@pytest.mark.parametrize(
    ("is_healthy", "has_work", "rate", "count"),
    [(True, True, 0, 1), (False, True, 0, 0), (True, False, 0, 0), (True, True, 1, 0)],
)
def test_the_check_of_health_can_fail(is_healthy, has_work, rate, count):
    readings = [Reading(at, at, is_healthy, has_work, rate * at) for at in range(30)]
    assert len(list(false_health({("processor", 1): readings}))) == count
