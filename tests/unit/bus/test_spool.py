import pytest

from jobtide.bus.spool import Spool
from jobtide.events import CgroupEnd, codec
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from tests.support.nodes import end, sample


class Broker:
    def __init__(self, is_up=True):
        self.is_up = is_up
        self.events = []

    def produce(self, topic, key, value, headers):
        self.events.append(codec.decode(value, headers))

    def flush(self):
        if not self.is_up:
            raise OutageError("refused")


def drained(spool):
    broker = Broker()
    while spool.deliver(broker):
        pass
    return broker.events


def test_events_and_state_outlive_a_refusal_and_a_restart(tmp_path):
    events = [sample(1, 1.0), end(2, 2.0)]
    spool = Spool(tmp_path / "s.db", 1 << 20, Health("test", 1))
    spool.put(events, {"kept": b"1", "gone": b"2"})
    spool.put([], {"gone": None})
    with pytest.raises(OutageError):
        spool.deliver(Broker(is_up=False))
    again = Spool(tmp_path / "s.db", 1 << 20, Health("test", 1))
    assert (again.state(), drained(again), drained(again)) == ({"kept": b"1"}, events, [])


def test_a_full_spool_drops_samples_before_events_and_counts_them(tmp_path):
    health = Health("test", 1)
    spool = Spool(tmp_path / "s.db", 1 << 17, health)
    for n in range(200):
        spool.put([end(n, 1.0), *(sample(n, 1.0) for _ in range(50))], {})
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < (1 << 17) + 700_000
    events = drained(spool)
    assert sum(isinstance(event, CgroupEnd) for event in events) == 200
    assert events[-1] == sample(199, 1.0)
    assert health.counters["samples_dropped"] == 200 * 51 - len(events) > 0
    assert health.counters["events_dropped"] == 0


def test_on_a_full_disk_events_wait_in_memory_and_health_fails(tmp_path):
    health = Health("test", 1)
    spool = Spool(tmp_path / "s.db", 1 << 30, health)
    spool._db.execute("PRAGMA max_page_count = 12")
    events = [end(n, 1.0) for n in range(1000)]
    for start in range(0, 1000, 100):
        spool.put(events[start : start + 100], {})
    assert "disk is full" in health.failures()[0]
    assert drained(spool) == events
    spool.put(events[:1], {})
    assert health.failures() == []


def test_a_damaged_file_is_kept_aside(tmp_path):
    (tmp_path / "s.db").write_bytes(b"not a database" * 100)
    assert Spool(tmp_path / "s.db", 1 << 20, Health("test", 1)).state() == {}
    assert (tmp_path / "s.damaged").read_bytes() == b"not a database" * 100
