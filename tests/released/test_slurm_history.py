"""The Slurm poller's cursor and the aggregator's waiting records open, and are carried on from."""

import shutil
from pathlib import Path

import pytest

from jobtide.events import codec
from tests.released.rig import Rig
from tests.support.accounting import Site, ended
from tests.support.ads import NOW

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(("now", "cursor"), [(NOW, NOW - 60), (NOW + 300, NOW - 7200)])
def test_the_poller_reads_on_from_its_cursor_and_rereads_when_that_is_due(now, cursor):
    with Rig() as rig:
        shutil.copy(STORED / "slurm-history-1.json", rig.state / "jobtide.slurm-history-hpc.json")
        rig.run("slurm-poller", "--demo", "--once", now=now)
        first = min(rig.events("FinishedJob"), key=lambda each: each["end_epoch"])
    # It reads ten minutes more, and the simulated cluster ends two jobs a minute.
    assert cursor - 600 <= first["end_epoch"] < cursor - 300
    assert first["gap_since_epoch"] == NOW - 9000


def test_a_published_record_keeps_its_key_and_a_waiting_one_is_sent():
    site = Site([ended("7", 0, 30)], has_aggregator=False)
    site.now = NOW + 360
    for line in (STORED / "job-records-1.jsonl").read_text().splitlines():
        site.append(0, codec.from_json_line(line))
    site.start_aggregator()
    site.run_for(300)
    records = {each.key(): (each.slurm_state, each.cpu_seconds) for each in site.history()}
    assert records == {
        f"hpc#7#{NOW + 1}": ("COMPLETED", 29),
        f"hpc#8#{NOW + 250}": ("COMPLETED", None),
    }
