"""Finished jobs of several kinds on real pools, and where the history on a real bus starts."""

import csv
import json
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer
from msgspec.structs import replace

from jobtide.events import codec
from jobtide.producers.history_poller.cursor import Cursor, batch_after
from jobtide.producers.history_poller.history_ad import HistoryAd
from jobtide.sources.condor.ads import AdReader
from jobtide.sources.condor.interface import Answer
from tests.servers import scratch
from tests.servers.condor import AP1, CURRENT, STABLE, CondorPool
from tests.support import eventually, jobtide
from tests.support.ads import POOL, settings
from tests.support.history import finished

DAY = 86400
# Static slots, since a parallel job on a partitionable one can crash the schedd of 23.9.
CONFIG = f"""
NUM_CPUS = 8
MEMORY = 16384
NUM_SLOTS_TYPE_1 = 4
SLOT_TYPE_1 = cpus=2, memory=4096
SLOT_TYPE_1_PARTITIONABLE = false
DedicatedScheduler = "DedicatedScheduler@{AP1}"
STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler
"""
# Each node uses a little over a second of CPU time.
NODE = """#!/bin/sh
perl -e 'while ((times)[0] < 1.2) { $i++ for 1..100000 }'
"""


@pytest.mark.parametrize("suite", [STABLE, CURRENT])
def test_a_schedd_and_its_history_file_tell_what_each_kind_of_job_held(suite, tmp_path):
    with scratch() as folder, closing(CondorPool(folder, CONFIG, suite=suite)) as pool:
        (folder / "node.sh").write_text(NODE)
        (folder / "node.sh").chmod(0o755)
        for universe in ("scheduler", "local"):
            pool.submit("", executable="/bin/false", universe=universe)
        pool.submit(
            "",
            executable=folder / "node.sh",
            universe="parallel",
            machine_count=2,
            MY_ParallelShutdownPolicy='"WAIT_FOR_ALL"',
        )
        pool.submit("0 3", request_memory="ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1)")
        eventually(lambda: len(pool.history()) == 4, seconds=240)
        wall = {ad["JobUniverse"]: ad["RemoteWallClockTime"] for ad in pool.history()}
        (parallel,) = (ad for ad in pool.history() if ad["JobUniverse"] == 11)
        parallel_cpu = parallel["RemoteUserCpu"] + parallel["RemoteSysCpu"]
        (tmp_path / "history").write_text(pool.run("condor_history", "-name", AP1, "-long"))

        for source in (("--pool", pool.address), ("--history", tmp_path / "history")):
            jobtide("report", *source, "--out", tmp_path)
            summary = json.loads((tmp_path / "summary.json").read_text())
            with (tmp_path / "jobs.csv").open() as file:
                jobs = {row["universe"]: row for row in csv.DictReader(file)}
            assert (summary["failed"], summary["left_out"]) == (0, {"no_slot": 2})
            assert summary["missing"] == []
            assert summary["core_hours"] == pytest.approx((4 * wall[11] + 2 * wall[5]) / 3600)
            assert int(jobs["5"]["memory_requested_bytes"]) == 4 << 30
            if suite == CURRENT:
                # The nodes use 2 s, but HTCondor's own figure sometimes lacks one or both.
                assert float(jobs["11"]["cpu_seconds"]) == parallel_cpu <= 4
            else:
                assert jobs["11"]["not_in_efficiency"] == "no_cpu_time"


@pytest.mark.parametrize("is_first_release", [False, True])
def test_a_months_report_says_which_backfill_of_a_week_falls_short(deployment, is_first_release):
    now = int(time.time())
    producer = Producer({"bootstrap.servers": deployment.variables["JOBTIDE_KAFKA"]})

    def backfill(schedd, first_cluster, ended_days_ago, polled_days_ago=0):
        ads = [
            finished(number, schedd=schedd, EnteredCurrentStatus=now - days * DAY)
            for number, days in enumerate(ended_days_ago, first_cluster)
        ]
        answer = Answer("schedd", schedd, POOL, [AdReader(HistoryAd).read(ad) for ad in ads[::-1]])
        cursor = Cursor(epoch=now - (polled_days_ago + 7) * DAY)
        for job in batch_after(answer, cursor, settings()).jobs:
            event = replace(job, complete_after_epoch=None) if is_first_release else job
            value, headers = codec.encode(event)
            producer.produce(
                f"{deployment.prefix}.history",
                value,
                job.key(),
                headers=headers,
                timestamp=1000 * int(max(job.end_epoch, now - polled_days_ago * DAY)),
            )

    backfill("quiet", 100, (70, 60, 2), polled_days_ago=59)
    backfill("late", 100, (20, 6, 1))
    backfill("young", 1, (3, 2))
    assert producer.flush(60) == 0

    deployment.run("report", "--days", 30, "--out", deployment.folder)
    summary = json.loads((deployment.folder / "summary.json").read_text())
    assert (summary["jobs"], summary["history_starts"]) == (5, {"late": now - 6 * DAY})
    (sentence,) = summary["missing"]
    assert sentence.startswith("The history of late starts at ")
    page = (deployment.folder / "index.html").read_text()
    assert page.index(sentence) < page.index('class="totals"')
