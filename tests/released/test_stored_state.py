"""State that a release wrote opens whole, and the service carries on from it."""

import contextlib
import json
import sqlite3

from jobtide.bus import codec
from jobtide.bus.events import CgroupEnd
from jobtide.bus.spool import Spool
from jobtide.config import Nodes
from jobtide.health import Health
from jobtide.lifecycle_reporter import Progress
from jobtide.node_watcher import Watcher
from jobtide.state import load_state
from jobtide.step_aggregator.stage import AggregatorStage
from tests.released import SCHEMAS
from tests.support.ads import NOW, settings
from tests.unit.bus.test_spool import drained
from tests.unit.test_lifecycle import entry, reported

RELEASED = SCHEMAS.parent


def test_a_watchers_spool(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "s.db")) as db:
        db.executescript((RELEASED / "spool-1.sql").read_text())
    health = Health("test", 1)
    spool = Spool(tmp_path / "s.db", 1 << 20, health)
    Watcher(Nodes(cgroup_root=str(tmp_path)), spool.put, health, spool.state()).once()
    events = drained(spool)
    assert len(events) == 6
    assert [(e.step, e.cpu_seconds) for e in events if isinstance(e, CgroupEnd)] == [
        ("0", 5),
        (None, 5),
    ]


def test_a_lifecycle_reporters_progress(tmp_path):
    (tmp_path / "log").write_text(entry(0) + entry(1) + entry(5))
    progress = load_state(RELEASED / "lifecycle-reporter-1.json", Progress)
    (status,) = reported(tmp_path / "log", progress=progress)
    assert (status.state, status.sequence, status.node) == ("completed", 3, "wn1.example.org")


def test_an_aggregators_job():
    state = codec.decode(
        bytes.fromhex(json.loads(SCHEMAS.read_text())["JobState/1"]["value"]), None
    )
    (run,) = AggregatorStage("", [state], 1, settings(), NOW).runs.values()
    assert (run.stays["a"].cpu_seconds, run.steps["0"]["a"].has_ended) == (135.5, True)
