"""The forwarder and real carbon."""

import signal
import time
from contextlib import closing

import pytest

from jobtide.events import Metric
from jobtide.metrics.paths import path_part
from tests.servers.graphite import Graphite
from tests.support import eventually, free_port, jobtide
from tests.support.ads import job, slot, write_pool


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBTIDE_STATE_DIRECTORY", str(tmp_path / "state"))


@pytest.fixture
def own_graphite(tmp_path):
    with closing(Graphite(tmp_path)) as server:
        yield server


def publish(deployment, cycle, count=20):
    publisher = deployment.publisher("processor")
    for n in range(count):
        publisher.send(
            Metric(cycle=cycle, path=f"{deployment.prefix}.s{n}", value=n, cycle_points=count)
        )
    publisher.flush()
    return {cycle: {f"s{n}": n for n in range(count)}}


def test_awkward_names_each_give_one_series_that_carbon_stores(graphite, tmp_path, monkeypatch):
    names = ["g" * 300, "first.last", "Lab - West", "two\nlines", "Müller", "a/b;c=d", "ü" * 150]
    slots = [slot(n, Cpus=n + 1) for n in range(len(names))]
    jobs = [job(n, AcctGroup=name) for n, name in enumerate(names)]
    monkeypatch.setenv("JOBTIDE_GRAPHITE_PREFIX", "awkward")

    jobtide(
        "run", *write_pool(tmp_path, slots, jobs), "--graphite", graphite.address, "--cycles", 1
    )

    def stored():
        series = graphite.series("awkward.condor.site.cm_example_org.account.*.cores")
        return {path.split(".")[5]: max(points.values()) for path, points in series.items()}

    expected = {path_part(name): n + 1 for n, name in enumerate(names)}
    eventually(lambda: stored() == expected)
    assert {"first_last", "Lab_-_West", "two_lines", "Müller", "a_b_c=d"} < expected.keys()


def test_after_an_outage_the_backlog_arrives_with_its_own_timestamps(deployment, own_graphite):
    own_graphite.carbon.stop()
    forwarder = deployment.start("graphite-forwarder", "--graphite", own_graphite.address)
    expected = {}
    for minutes in (9, 6, 3):
        expected |= publish(deployment, int(time.time()) - 60 * minutes)
    eventually(lambda: any("refused" in problem for problem in forwarder.problems()))

    own_graphite.start_carbon_again()

    eventually(lambda: own_graphite.cycles(deployment.prefix) == expected, pause=1)
    assert not any("refused" in problem for problem in forwarder.problems())


@pytest.mark.parametrize("kill_forwarder", [False, True])
def test_lines_that_die_in_carbon_are_sent_again(
    deployment, own_graphite, tmp_path, kill_forwarder
):
    forwarder = deployment.start("graphite-forwarder", "--graphite", own_graphite.address)
    expected = publish(deployment, int(time.time()) - 60)
    eventually(lambda: own_graphite.cycles(deployment.prefix) == expected, pause=1)
    time.sleep(1.5)  # time for a commit that must not be made
    if kill_forwarder:
        forwarder.kill()
    own_graphite.carbon.stop(signal.SIGKILL)
    # As if they had not left its cache.
    for file in (tmp_path / "storage/whisper").rglob("*.wsp"):
        file.unlink()

    own_graphite.start_carbon_again()
    if kill_forwarder:
        forwarder.start()

    eventually(lambda: own_graphite.cycles(deployment.prefix) == expected, pause=1)


def test_lines_older_than_the_resend_time_are_not_sent_again(deployment, graphite):
    deployment.set(graphite=graphite.address, graphite_resend_seconds=0)
    publish(deployment, int(time.time()) - 60, count=20)
    forwarder = deployment.start("graphite-forwarder")
    sent = 'jobtide_lines_sent_total{service="graphite-forwarder"}'
    eventually(lambda: f"{sent} 20.0" in forwarder.get("/metrics")[1])
    assert forwarder.stop() == 0

    forwarder.start()
    publish(deployment, int(time.time()), count=3)

    eventually(lambda: f"{sent} 3.0" in forwarder.get("/metrics")[1])


def test_run_gives_status_1_when_carbon_takes_nothing():
    address = f"127.0.0.1:{free_port()}"
    result = jobtide("run", "--demo", "--graphite", address, "--cycles", 1, status=1)
    assert f"not delivered: carbon at {address}: Connection refused" in result.stderr
