"""Capacity and placeholders, against a real pool and its `condor_status`."""

import json
from contextlib import closing

import pytest

from tests.servers import scratch
from tests.servers.condor import CondorPool
from tests.support import eventually, graphite_values, jobtide

CONFIG = """
SLOT_TYPE_1_START = TARGET.BackfillJob =!= true
SLOT_TYPE_2 = 100%
SLOT_TYPE_2_PARTITIONABLE = true
SLOT_TYPE_2_BACKFILL = true
SLOT_TYPE_2_START = TARGET.BackfillJob =?= true
NUM_SLOTS_TYPE_2 = 1
"""


@pytest.fixture
def pool():
    with scratch() as folder, closing(CondorPool(folder, CONFIG)) as server:
        yield server


def collected(pool):
    lines = graphite_values(jobtide("collect", "--pool", pool.address).stdout)
    return {path.split(".", 4)[4]: value for path, value in lines.items()}


def test_slots_are_counted_as_condor_status_totals_them_and_sleeping_jobs_show_zero(pool):
    pool.submit(request_cpus=3)
    pool.submit(request_cpus=2, MY_BackfillJob="true")

    def is_published():
        ads = json.loads(pool.run("condor_status", "-json"))
        sampled = [ad for ad in ads if ad["MyCurrentTime"] - ad.get("JobStart", 2**40) > 0]
        return len(sampled) == 2 and 13 in [ad["Cpus"] for ad in ads]

    eventually(is_published, pause=1)
    rows = [line.split() for line in pool.run("condor_status", "-compact").splitlines() if line]
    header = next(row for row in rows if "Unclaimed" in row)
    totals = dict(zip(header, map(int, rows[-1][1:]), strict=True))
    values = collected(pool)
    ours = [values[f"slots.{state}"] for state in ("Busy", "Idle", "Backfill")]
    assert ours == [totals["Claimed"], totals["Unclaimed"], totals["Backfill"]] == [1, 1, 1]
    assert [values[f"cpus.{state}"] for state in ("Busy", "Idle", "Backfill")] == [3, 13, 2]

    def measured():
        values = collected(pool)
        is_whole = values.get("now.metrics.cores_held") == values["metrics.measuredcores"] == 5
        return is_whole and values

    values = eventually(measured, 120, pause=4)
    assert values["metrics.efficiency"] == 0
    assert values["now.metrics.cores_used"] == pytest.approx(0, abs=0.05)
