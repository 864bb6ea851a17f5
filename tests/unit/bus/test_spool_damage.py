"""Damage to the spool's rows and pages."""

import base64
import contextlib
import math
import random
import sqlite3
from pathlib import Path

import pytest

from jobtide.bus.embedded import embedded_broker
from jobtide.bus.publisher import Publisher
from jobtide.bus.spool import Spool
from jobtide.events import codec
from jobtide.producers.node_watcher.stored import problem_of
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import LOSS_SECONDS, Health
from jobtide.runtime.services import SERVICES
from tests.support import json_lines
from tests.support.ads import settings
from tests.support.nodes import end, sample, start
from tests.unit.bus.test_spool import Broker, drained

# Release 0.1.0 wrote it. Its third event has a NaN; then one byte was changed in the fourth event
# and in the state of job 8.
POISONED = Path(__file__).with_name("released-poisoned-spool.sql").read_text()
EVENTS = [sample(1, 1.0), sample(2, 2.0), end(3, 3.0)]
MANY = [sample(n, float(n)) for n in range(400)]
PAGE = 4096


class File:
    def __init__(self, folder):
        self.path = folder / "s.db"

    def open(self, events=(), state=None):
        self.health = Health("test", 1)
        self.health.expect_output(())
        spool = Spool(self.path, 1 << 20, self.health)
        if events or state:
            spool.put(events, state or {})
        return spool

    def write(self, events, state=None):
        self.open(events, state)._db.close()

    @contextlib.contextmanager
    def sql(self):
        with contextlib.closing(sqlite3.connect(self.path)) as db, db:
            yield db

    def set_aside(self):
        return json_lines(self.path.with_suffix(".set-aside").read_text())

    def overwrite(self, offset, data):
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(data)


@pytest.fixture
def file(tmp_path):
    return File(tmp_path)


def test_any_changed_byte_of_a_value_sets_its_row_aside(file):
    value = codec.encode(EVENTS[1])[0]
    spool = file.open()
    for at in range(len(value)):
        spool.put(EVENTS, {})
        changed = value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :]
        with file.sql() as db:
            db.execute("UPDATE outbox SET value = ? WHERE value = ?", (changed, value))
        assert drained(spool) == EVENTS[::2]
        assert base64.b64decode(file.set_aside()[-1]["value"]) == changed
    assert file.health.counters["records_set_aside"] == len(value)


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("column", ["topic", "key", "value"])
@pytest.mark.parametrize(
    "content", ["NULL", "7", "'other'", "CAST(X'ff' AS TEXT)", "X'0000000001'"]
)
def test_a_damaged_column_costs_only_its_row(file, has_checksums, column, content, caplog):
    file.write(EVENTS)
    with file.sql() as db:
        db.execute(f"UPDATE outbox SET {column} = {content} WHERE id = 2")
        if not has_checksums:
            db.execute("DELETE FROM outbox_checksums")
    spool = file.open()
    with pytest.raises(OutageError):
        spool.deliver(Broker(is_up=False))
    assert drained(spool) == EVENTS[::2]
    assert len(file.set_aside()) == file.health.counters["records_set_aside"] == 1
    assert "set a spooled event aside" in caplog.text
    assert "set a spooled event aside" in file.health.problems()[0]


def test_a_poisoned_spool_of_the_release_gives_all_that_is_sound(file):
    with file.sql() as db:
        db.executescript(POISONED)
    spool = file.open([end(9, 9.0)])
    assert list(spool.state(problem_of)) == ["slurm//job_7"]
    assert drained(spool) == [start(), sample(1, 1.0), sample(4, 4.0), end(5, 5.0), end(9, 9.0)]
    state, nan, changed = (each["reason"] for each in file.set_aside())
    assert "no stored job" in state
    assert "cpu_seconds is nan" in nan
    assert "schema id" in changed
    assert list(file.open().state(problem_of)) == ["slurm//job_7"]
    assert not file.health.problems()


def test_the_release_can_go_on_with_a_spool_that_has_checksums(file):
    file.write(EVENTS[:1], {"a": b"1", "b": b"2"})
    with file.sql() as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        row = False, "cgroups", b"hpc#7", codec.encode(EVENTS[2])[0]
        db.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?)", row)
        db.execute("REPLACE INTO state VALUES (?, ?)", ("b", b"3"))
    spool = file.open()
    assert (spool.state(), drained(spool)) == ({"a": b"1", "b": b"3"}, EVENTS[::2])
    assert not file.health.problems()


@pytest.mark.parametrize("change", ["value = X'33'", "key = 'c'", "value = NULL", "key = NULL"])
def test_a_damaged_row_of_state_is_set_aside(file, change):
    file.write([], {"a": b"1", "b": b"2"})
    with file.sql() as db:
        db.execute(f"UPDATE state SET {change} WHERE key = 'b'")
    assert file.open().state() == {"a": b"1"}
    assert len(file.set_aside()) == file.health.counters["records_set_aside"] == 1


def test_an_event_beyond_a_limit_is_not_spooled(file):
    assert drained(file.open([sample(1, math.inf), *EVENTS])) == EVENTS
    assert "cpu_seconds is inf" in file.set_aside()[0]["reason"]


def test_a_message_that_is_too_large_for_kafka_is_set_aside(file):
    huge = sample(1, 1.0, tasks=[(n, 1.0, n) for n in range(60_000)])
    with embedded_broker(settings()) as values:
        values.kafka["message.max.bytes"] = "1000000"
        file.health = Health("test", 1)
        spool = Spool(file.path, 1 << 24, file.health)
        spool.put([EVENTS[0], huge, EVENTS[2]], {})
        publisher = Publisher(SERVICES["node-watcher"], values, file.health)
        assert (spool.deliver(publisher), spool.deliver(publisher)) == (3, 0)
    assert file.health.counters["events_published"] == 2
    (record,) = file.set_aside()
    assert codec.decode(base64.b64decode(record["value"]), None) == huge


@pytest.mark.parametrize("is_running", [False, True])
def test_a_damaged_page_costs_only_its_rows(file, is_running):
    file.write(MANY, {"a": b"1"})
    page = file.path.read_bytes().index(codec.encode(MANY[200])[0]) // PAGE * PAGE
    content = file.path.read_bytes()[page : page + PAGE]
    spared = [event for event in MANY if codec.encode(event)[0] not in content]
    if is_running:
        spool = file.open()
        spool._db.execute("PRAGMA shrink_memory")
    file.overwrite(page, b"\xff" * 100)
    spool = spool if is_running else file.open()
    assert drained(spool) == spared
    assert file.health.counters["records_set_aside"] == len(MANY) - len(spared) > 0
    assert file.path.with_suffix(".damaged").exists()
    spool.put(EVENTS, {})
    assert (drained(spool), spool.state()) == (EVENTS, {"a": b"1"})


@pytest.mark.parametrize("is_running", [False, True])
def test_no_changed_byte_in_the_file_stops_the_spool_or_goes_unnoticed(tmp_path, is_running):
    events, state, chance = MANY[:100], {"a": b"1" * 50}, random.Random(1)
    File(tmp_path).write(events, state)
    whole = (tmp_path / "s.db").read_bytes()
    used = [at for at, byte in enumerate(whole) if byte or at % PAGE < 100]
    for at in chance.sample(used, 60):
        (tmp_path / str(at)).mkdir()
        file = File(tmp_path / str(at))
        file.path.write_bytes(whole)
        if is_running:
            spool = file.open()
            spool._db.execute("PRAGMA shrink_memory")
        file.overwrite(at, bytes([whole[at] ^ 1 << chance.randrange(8)]))
        spool = spool if is_running else file.open()
        saved = spool.state()
        spool.put([EVENTS[2]], {})
        *delivered, last = drained(spool)
        spool._db.close()
        assert last == EVENTS[2], at
        assert all(event in events for event in delivered), at
        assert saved in (state, {}), at
        is_whole = saved and all(event in delivered for event in events)
        assert is_whole or file.health.counters["records_set_aside"], at


@pytest.mark.parametrize("text", [b"SQLite format", b"is_sample INTEGER", b"PRIMARY KEY AUTO"])
def test_a_damaged_header_or_definition_costs_no_row(file, text):
    file.write(MANY, {"a": b"1"})
    file.overwrite(file.path.read_bytes().index(text), b"(")
    spool = file.open()
    assert (spool.state(), drained(spool)) == ({"a": b"1"}, MANY)
    assert "401 rows were rescued" in file.health.problems()[0]


def test_dropping_samples_fails_health_for_a_while(file, caplog):
    now = [0.0]
    health = Health("test", 1, clock=lambda: now[0])
    health.expect_output(())
    Spool(file.path, 1 << 16, health).put(MANY * 3, {})
    assert health.problems() == caplog.messages == ["the spool is full: it drops samples"]
    now[0] = LOSS_SECONDS
    assert health.problems() == []
