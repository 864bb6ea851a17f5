"""`jobtide run` on the embedded broker, while real carbon is away."""

import random
import re
import signal
from contextlib import closing

import pytest

from tests.servers.deployment import Deployment
from tests.servers.graphite import Graphite
from tests.support import eventually, free_port
from tests.support.ads import job, slot, write_pool
from tests.support.carbon import carbon_at


@pytest.fixture
def embedded(tmp_path):
    with closing(Deployment(tmp_path, "")) as deployment:
        for name in ("JOBTIDE_KAFKA", "JOBTIDE_KAFKA_SESSION_TIMEOUT_MS"):
            del deployment.variables[name]
        deployment.set(interval=2, topics_partitions=1)
        yield deployment


def shown(process):
    """The number of points of each cycle that `run` has logged."""
    found = re.findall(r"cycle (\d+): (\d+) points", process.output())
    return {int(cycle): int(points) for cycle, points in found}


def figure(process, name):
    pattern = rf'^jobtide_{name}{{service="graphite-forwarder"}} (\S+)'
    found = re.search(pattern, process.get("/metrics")[1], re.MULTILINE)
    return float(found[1]) if found else 0


def many_owners(folder, count):
    """Their names do not compress."""
    names = [random.Random(n).randbytes(90).hex() for n in range(count)]
    slots = [slot(n, RemoteOwner=f"{name}@example.org") for n, name in enumerate(names)]
    return write_pool(folder, slots, [job(n) for n in range(count)])


def counts_by_cycle(lines):
    paths = {}
    for path, _, cycle in map(str.split, list(lines)):
        paths.setdefault(int(cycle), set()).add(path)
    return {cycle: len(each) for cycle, each in paths.items()}


def test_no_cycle_is_lost_when_more_waits_than_the_broker_holds(embedded, tmp_path):
    port = free_port()
    embedded.set(interval=3)
    run = embedded.start("run", *many_owners(tmp_path, 2000), "--graphite", f"127.0.0.1:{port}")
    eventually(lambda: len(shown(run)) >= 16, seconds=200)
    expected = shown(run)
    assert "refused" in "".join(run.problems())

    with carbon_at(port) as lines:
        eventually(lambda: counts_by_cycle(lines).items() >= expected.items(), pause=1)
        eventually(run.is_healthy)
    assert figure(run, "points_dropped_total") == 0


def test_beyond_the_bound_the_loss_is_logged_counted_and_fails_health(embedded, tmp_path):
    port = free_port()
    embedded.set(graphite_backlog_bytes=1 << 17)
    run = embedded.start("run", *many_owners(tmp_path, 200), "--graphite", f"127.0.0.1:{port}")
    eventually(lambda: figure(run, "points_dropped_total") and figure(run, "findings_total"))
    assert figure(run, "spool_used_ratio") > 0.5

    with carbon_at(port) as lines:
        eventually(lambda: lines and "refused" not in "".join(run.problems()))
        assert "points were lost: the backlog is full" in "".join(run.problems())
    assert re.search(r"backlog_bytes = 131072: \d+ points are lost", run.output())


def test_points_outlive_the_death_of_carbons_cache_and_of_run(embedded, tmp_path):
    source = write_pool(tmp_path, [slot()], [job()])
    with closing(Graphite(tmp_path)) as graphite:
        run = embedded.start("run", *source, "--graphite", graphite.address)
        eventually(lambda: graphite.cycles(embedded.prefix), pause=1)
        graphite.carbon.child.send_signal(signal.SIGSTOP)
        before = len(shown(run))
        eventually(lambda: len(shown(run)) >= before + 3)
        # The last may not have reached the forwarder.
        expected = dict(sorted(shown(run).items())[:-1])
        run.kill()
        graphite.carbon.kill()
        # As if they had not left its cache.
        for file in (tmp_path / "storage/whisper").rglob("*.wsp"):
            file.unlink()

        run.start()
        graphite.start_carbon_again()

        def stored():
            return {at: len(points) for at, points in graphite.cycles(embedded.prefix).items()}

        eventually(lambda: stored().items() >= expected.items(), pause=1)


def test_run_delivers_without_a_state_folder_and_says_what_it_lacks(embedded, tmp_path):
    (tmp_path / "file").touch()
    embedded.set(state_directory=tmp_path / "file/state")
    source = write_pool(tmp_path, [slot()], [job()])
    with carbon_at(port := free_port()) as lines:
        result = embedded.run("run", *source, "--graphite", f"127.0.0.1:{port}", "--cycles", 1)

    assert "set state_directory; points wait for carbon in memory only" in result.stderr
    assert [line for line in lines if ".slots.Busy 1 " in line]
