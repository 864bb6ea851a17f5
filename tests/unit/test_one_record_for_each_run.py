"""Whichever of the poller, the watchers and the aggregator is late, restarted or added later."""

import random
from typing import NamedTuple

import pytest
from msgspec.structs import asdict, replace

from jobtide.events import FinishedJob, JobState
from jobtide.events.catalogue import TOPIC_OF
from jobtide.runtime.settings import Nodes, Slurm
from jobtide.sources.slurm.records import EndedRun
from tests.support.accounting import Site, ended, listed
from tests.support.ads import NOW
from tests.support.aggregator import Part, arrivals

CGROUPS = ("cgroups", 0)
LAST_FAULT, END = 2400, 3600
# By then the aggregator has forgotten the jobs, as that of jobtide 0.1 does after an hour.
FORGOTTEN = 3000
SEEDS = 20


class Run(NamedTuple):
    sacct: EndedRun
    parts: list[Part]
    is_requeued: bool


def made_up_runs(dice):
    """Three raw ids, each of a job that may be requeued and then of one that reuses the id."""
    runs = []
    for job in "789":
        skew, at = dice.choice([0, 0, 1, 2, -1, 40]), dice.randrange(10, 200)
        for _ in range(dice.randint(1, 2)):
            submit = at
            requeues = dice.choice([0, 0, 1, 2]) if skew < 5 else 0
            for is_requeued in [True] * requeues + [False]:
                began = submit + dice.choice([15, 125])
                at = began + dice.choice([1, 8, 70, 150])
                state = dice.choice(["REQUEUED", "NODE_FAIL"] if is_requeued else ["COMPLETED"])
                nodes = dice.choice(["a", "b", "ab"])
                parts = [Part(job, node, began + skew, at + skew, busy=1.5) for node in nodes]
                if not is_requeued and dice.random() < 0.15:
                    state, began, parts = "CANCELLED", None, []
                size = {"node_count": len(nodes), "cpus": 2 * len(nodes)}
                run = ended(job, began, at, state, submit_epoch=NOW + submit, **size)
                runs.append(Run(replace(run, node_list=",".join(nodes)), parts, is_requeued))
                submit = at
            at += dice.randrange(60, 200)
    return runs


class FaultySite(Site):
    # The topics whose part of the aggregator's next record-bearing output is lost in a crash.
    lost_topics = ()

    def _publish(self, partition, events, key_of_input=None):
        if self.lost_topics and any(isinstance(each, FinishedJob) for each in events):
            events = [e for e in events if TOPIC_OF[type(e).__name__] not in self.lost_topics]
            super()._publish(partition, events)
            self.lost_topics = ()
            self.restart(CGROUPS)
        else:
            super()._publish(partition, events, key_of_input)


def outage(dice):
    left = dice.randrange(0, 1500, 10)
    return (left, left + dice.choice([60, 300, 900])) if dice.random() < 0.6 else (0, 0)


def play(dice, runs, poller_from, watchers_from):
    """Each is None if that side never comes. Until then, the other's settings do not name it."""
    site = FaultySite([run.sacct for run in runs], has_aggregator=False)
    both = site.settings
    site.settings = (
        replace(both, nodes=Nodes()) if poller_from == 0 else replace(both, slurm=Slurm())
    )
    seen = [part for run in runs for part in run.parts if watchers_from is not None]
    seen = [part for part in seen if part.ended > watchers_from]
    spool_outage = outage(dice)
    waiting = arrivals(seen, dict.fromkeys("ab", spool_outage))
    poller_outage, aggregator_outage = outage(dice), outage(dice)
    for at in range(0, END, 10):
        if at == max(poller_from or 0, watchers_from or 0) and None not in (
            poller_from,
            watchers_from,
        ):
            site.settings = both
            site.restart_poller()
            if at >= FORGOTTEN:
                site.commit(CGROUPS)
                for key in {run.sacct.raw_id for run in runs}:
                    site.append(0, JobState(job_key=f"hpc#{key}"))
            if site.inputs:
                site.restart(CGROUPS)
        if at == watchers_from:
            site.start_aggregator()
        has_watchers = watchers_from is not None and at >= watchers_from
        while has_watchers and waiting and waiting[0][0] <= at:
            site.append(-1, waiting.pop(0)[1])
        # The poller knows of an aggregator once that has saved a job.
        is_away = at in range(*aggregator_outage) and bool(site.logs["internal.jobs", 0])
        site.inputs = [CGROUPS] * (has_watchers and not is_away)
        if site.inputs and at < LAST_FAULT and dice.random() < 0.03:
            site.restart(CGROUPS)
            site.lost_topics = dice.choice([(), ("history",), ("internal.jobs",)])
        site.wait(10)
        if site.inputs and dice.random() < 0.8:
            site.commit(CGROUPS)
        is_polling = poller_from is not None and at >= poller_from
        if is_polling and at % 60 == 0 and at not in range(*poller_outage):
            if at < LAST_FAULT and dice.random() < 0.1:
                site.state_file = dice.choice([site.state_file, b"{}"])
                site.restart_poller()
            site.slurm.queued = [
                listed(run.sacct, state="PENDING", end_epoch=None)
                for run in runs
                if run.sacct.submit_epoch <= site.now < run.sacct.end_epoch
            ]
            site.poll()
    assert site.health.counters["stage_failures"] == 0
    return site, seen


def assert_nothing_is_forgotten(records):
    last = {}
    for record in records:
        earlier = asdict(last.get(record.key(), record))
        assert [n for n, v in asdict(record).items() if v is None and earlier[n] is not None] == []
        last[record.key()] = record


@pytest.mark.parametrize(
    ("poller_from", "watchers_from"),
    [(0, None), (0, 0), (0, 600), (600, 0), (2000, 0), (FORGOTTEN, 0)],
    ids=["poller alone", "both", "watchers added", "poller added", "backfill", "only history"],
)
def test_each_run_has_one_key_with_all_that_is_known(poller_from, watchers_from):
    for seed in range(SEEDS):
        dice = random.Random(seed)
        runs = made_up_runs(dice)
        site, seen = play(dice, runs, poller_from, watchers_from)
        records = site.history()
        assert len(records) == len(runs), seed
        by_run = {
            (each.job_id, each.controller_start_epoch, each.end_epoch): each for each in records
        }
        for sacct, parts, is_requeued in runs:
            record = by_run[sacct.raw_id, sacct.start_epoch, sacct.end_epoch]
            assert (record.slurm_state, record.requeued) == (sacct.state, is_requeued), seed
            if parts and parts[0] in seen:
                assert record.cpu_seconds == sum(part.cpu_seconds() for part in parts), seed
        assert_nothing_is_forgotten(site.events(FinishedJob))


def test_each_run_has_one_key_with_the_watchers_alone():
    for seed in range(SEEDS):
        dice = random.Random(seed)
        runs = made_up_runs(dice)
        site, seen = play(dice, runs, None, 0)
        assert len(site.history()) == sum(bool(run.parts) for run in runs), seed
        cpu_seconds = sum(part.cpu_seconds() for part in seen)
        assert sum(each.cpu_seconds for each in site.history()) == cpu_seconds, seed
