"""The points that wait for carbon with the embedded broker."""

import errno
import hashlib
import os
import threading

import pytest

from jobtide.bus import backlog
from jobtide.consumers.graphite_forwarder import backlog_delivery, carbon
from jobtide.consumers.graphite_forwarder.backlog_delivery import (
    BacklogDelivery,
    claim_backlog_folder,
)
from jobtide.runtime.health import LOSS_SECONDS, Health
from tests.support import eventually, free_port
from tests.support.ads import settings
from tests.support.carbon import carbon_at, hung_carbon_at

BOUND = 1 << 16


@pytest.fixture(autouse=True)
def _quick_port_test(monkeypatch):
    monkeypatch.setattr(carbon, "_OBJECTION_SECONDS", 0.01)


class Rig:
    def __init__(self, folder):
        self.folder, self.port, self.now = folder, free_port(), 0

    def start(self, timeout=30, **graphite):
        """As a new process would: nothing is closed or handed over."""
        address = f"127.0.0.1:{self.port}"
        graphite = {"address": address, "backlog_bytes": BOUND} | graphite
        given = settings(state_directory=str(self.folder), graphite=graphite)
        self.health = Health("forwarder", 60, lambda: self.now)
        self.health.expect_output([])
        self.backlog = claim_backlog_folder(given)
        client = carbon.Carbon(address, timeout)
        self.delivery = BacklogDelivery(client, self.backlog, given, self.health)

    def put(self, *cycles):
        for cycle in cycles:
            self.delivery.deliver([f"{line}\n" for line in points(cycle)], {})

    def delivered(self):
        """What a carbon that has just started gets."""
        with carbon_at(self.port) as lines:
            # The first try may only find that the last carbon is gone.
            assert self.delivery.send_waiting() or self.delivery.send_waiting()
        return lines


def points(*cycles):
    """About 4 kB a cycle when compressed, which is two blocks of the disk."""
    return [
        f"a.{hashlib.sha256(bytes([n])).hexdigest()} {n} {cycle}"
        for cycle in cycles
        for n in range(120)
    ]


@pytest.fixture
def rig(tmp_path):
    made = Rig(tmp_path)
    made.start()
    return made


def test_points_wait_while_carbon_is_away_and_through_a_restart(rig):
    rig.put(1, 2)
    assert not rig.delivery.send_waiting()
    assert "refused" in rig.health.problems()[0]
    rig.start()
    rig.put(3)
    assert rig.health.gauges["spool_used_ratio"] == 3 / 8

    assert rig.delivered() == points(1, 2, 3)
    rig.delivery.deliver([], {})
    assert (rig.health.problems(), rig.health.gauges["spool_used_ratio"]) == ([], 0)


@pytest.mark.parametrize("restarts", [False, True])
def test_what_carbon_may_have_had_only_in_its_cache_is_sent_again(rig, restarts):
    rig.put(1)
    assert rig.delivered() == points(1)
    if restarts:
        rig.start()
    rig.put(2)

    assert rig.delivered() == points(1, 2)


def test_the_resend_window_ends_although_run_keeps_restarting(rig, monkeypatch):
    seen = []
    for cycle in range(5):
        monkeypatch.setattr(backlog_delivery.time, "time", lambda at=cycle: 10**9 + 200 * at)
        rig.start(resend_seconds=300)
        rig.put(cycle)
        seen = rig.delivered()

    assert seen == points(2, 3, 4)
    assert len(list(rig.backlog.iterdir())) == 2


def test_beyond_the_bound_the_oldest_are_dropped_and_that_is_told(rig, caplog):
    rig.put(*range(11))

    assert sum(file.stat().st_size for file in rig.backlog.iterdir()) <= BOUND
    assert rig.health.gauges["spool_used_ratio"] == 1
    assert rig.health.counters["points_dropped"] == len(points(0, 1, 2))
    assert [finding.kind for finding in rig.delivery.findings] == ["backlog_full"] * 3
    assert "graphite.backlog_bytes" in caplog.text
    assert rig.delivered() == points(*range(3, 11))
    rig.now = LOSS_SECONDS - 1
    assert "points were lost" in rig.health.problems()[0]
    rig.now = LOSS_SECONDS
    assert rig.health.problems() == []


def test_points_that_carbon_has_read_make_room_and_are_no_loss(rig):
    with carbon_at(rig.port) as lines:
        for cycle in range(12):
            rig.put(cycle)
            assert rig.delivery.send_waiting()

    assert lines == points(*range(12))
    assert (rig.health.counters["points_dropped"], rig.health.problems()) == (0, [])


def test_a_hung_carbon_holds_up_only_the_sender(rig):
    rig.start(timeout=0.05)
    with hung_carbon_at(rig.port):
        rig.delivery.start()
        rig.put(1, 2)
        eventually(lambda: "has read nothing" in "".join(rig.health.problems()))
        rig.delivery.close()
    rig.start()

    assert rig.delivered() == points(1, 2)


@pytest.mark.parametrize("position", [0, 2, 20, 2000, -6, -1])
def test_a_changed_byte_costs_only_its_batch(rig, position):
    rig.put(1, 2, 3)
    file = sorted(rig.backlog.iterdir())[1]
    data = bytearray(file.read_bytes())
    data[position] ^= 0x10
    file.write_bytes(data)
    rig.start()

    assert rig.delivered() == points(1, 3)
    assert rig.health.counters["points_dropped"] == len(points(2))
    assert rig.health.counters["records_set_aside"] == 1
    assert [finding.kind for finding in rig.delivery.findings] == ["state_set_aside"]
    assert rig.health.problems()
    assert file.with_name(f"{file.name}.damaged").read_bytes() == data


def test_while_the_disk_is_full_points_wait_in_memory(rig, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rig.put(1)
    with monkeypatch.context() as patch:
        patch.setattr(backlog.os, "fsync", no_space)
        rig.put(2)
        assert "No space left" in rig.health.problems()[0]
        assert rig.delivered() == points(1, 2)
    rig.put(3)
    assert rig.health.problems() == []
    rig.start()

    assert rig.delivered() == points(1, 2, 3)


def test_without_a_state_folder_points_wait_in_memory_within_the_bound(tmp_path, caplog):
    (tmp_path / "file").touch()
    rig = Rig(tmp_path / "file/state")
    rig.start()
    rig.put(*range(9))

    assert "set state_directory; points wait for carbon in memory only" in caplog.text
    assert rig.delivered() == points(*range(1, 9))
    assert rig.health.counters["points_dropped"] == len(points(0))


def test_a_backlog_is_not_sent_to_another_carbon_but_is_told_of(rig, caplog):
    rig.put(1)
    other = Rig(rig.folder)
    other.start()

    assert other.delivered() == []
    assert f"120 points for another carbon address wait in {rig.backlog}" in caplog.text


@pytest.mark.parametrize(
    ("folder", "told"), [("state", "120 points wait in"), ("file/state", "120 points are lost")]
)
def test_a_stop_tells_what_becomes_of_the_waiting_count(
    tmp_path, monkeypatch, caplog, folder, told
):
    monkeypatch.setattr(backlog_delivery, "_STOP_SECONDS", 0)
    (tmp_path / "file").touch()
    rig = Rig(tmp_path / folder)
    rig.start()
    rig.put(1)
    (stop := threading.Event()).set()

    rig.delivery.wait_until_sent(stop)

    assert told in caplog.text


def test_a_sender_that_dies_ends_the_service(rig, monkeypatch):
    def has_raised():
        try:
            rig.delivery.deliver([], {})
        except ZeroDivisionError:
            return True
        return False

    monkeypatch.setattr(carbon.Carbon, "send", lambda self, lines: 1 / 0)
    rig.delivery.start()

    eventually(has_raised)
