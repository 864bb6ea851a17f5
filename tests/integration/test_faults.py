"""A short seeded run of tests/faults, and proof that it finds a fault in the code."""

from contextlib import closing
from random import Random

import pytest

from tests.faults.plan import kinds, plan
from tests.faults.rig import servers
from tests.faults.run import run
from tests.servers.deployment import Deployment
from tests.support import eventually

# These hold the services to deadlines of seconds, which only `make faults` has the machine for.
# Here points must still resume after every fault, but within a minute.
TIMED_CHECKS = {"recovery", "cycles"}


@pytest.fixture(scope="module")
def own_servers():
    pytest.importorskip("htcondor2", reason="HTCondor's bindings exist only for Linux")
    with servers() as started:
        yield started


def test_a_fault_planted_in_the_code_is_found(own_servers, tmp_path):
    waves = plan(1, Random(1), ["hang a schedd"])

    problems = run(tmp_path, own_servers, waves, seed=1, plant=True).problems

    assert problems.keys() - TIMED_CHECKS == {"points"}
    assert any(".schedd.ap2@example_org.cores is 0.0, not 4" in each for each in problems["points"])


def test_one_fault_of_each_kind_leaves_no_wrong_point_and_loses_nothing(own_servers, tmp_path):
    waves = plan(len(kinds()), Random(1), kinds())

    figures, problems, recoveries = run(tmp_path, own_servers, waves, seed=1)

    found = [line for check in problems.keys() - TIMED_CHECKS for line in problems[check][:10]]
    assert not found, "\n".join(found)
    assert recoveries.keys() == set(kinds())
    assert figures["cycles written whole"] >= 2
    assert figures["cycles written, marked incomplete"]
    assert figures["cycles polled during a fault of Kafka, and written"] >= 4
    assert figures["cycles scraped"]
    assert figures["jobs followed in an event log"]
    assert figures["health readings, unhealthy"]


def test_services_end_when_told_to_although_the_broker_hangs(own_servers, tmp_path):
    with closing(Deployment(tmp_path, own_servers.kafka.address)) as deployment:
        deployment.set(demo="true", interval=1, nodes_interval=1)
        deployment.run("topics")
        names = ("slot-poller", "job-poller", "node-watcher", "step-aggregator", "processor")
        processes = [deployment.start(name) for name in names]
        eventually(lambda: all(process.is_healthy() for process in processes))
        with own_servers.kafka.frozen(0):
            eventually(lambda: not any(process.is_healthy() for process in processes))
            for process in processes:
                process.child.terminate()
            statuses = [process.child.wait(40) for process in processes]
        assert 1 in statuses
        for process, status in zip(processes, statuses, strict=True):
            assert status == ("is left to the next start" in process.output())
