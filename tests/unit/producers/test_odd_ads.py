"""Whatever an ad holds, the pollers' events keep their limits and its source stays whole."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.events import PollEnd
from jobtide.events.limits import violation
from jobtide.metrics.points import source_findings
from jobtide.producers.history_poller.cursor import Cursor, batch_after
from jobtide.producers.history_poller.history_ad import HistoryAd
from jobtide.producers.job_poller.queue import QueueAd
from jobtide.producers.slot_poller.poller import SlotAd
from jobtide.producers.slot_poller.status import StatusAd
from jobtide.sources.condor.ads import AdReader
from jobtide.sources.condor.interface import Answer
from jobtide.tools.collect import observe, poll_of
from tests.support.ads import NOW, POOL, Cluster, collected, job, settings, slot, verdict
from tests.support.history import finished

NUMBERS = [0, 1, 2, 5, 11, 5e-324, 0.5, 10**4 + 1, 10**6, 10**6 + 1, 2**30 + 1, NOW, 10**10 + 1]
NUMBERS += [10**12, 2**62, 10**30, 1e308, math.inf, math.nan]
ODD = [*NUMBERS, *(-each for each in NUMBERS), True, "", "-5", "x" * 4096, "x" * 900_000, [1]]


def odd_ads(ad_class, *sound):
    names = [name for name in AdReader(ad_class).projection if name != "MyType"]
    changes = st.dictionaries(st.sampled_from(names), st.sampled_from(ODD), min_size=1, max_size=8)
    return st.lists(st.builds(dict.__or__, st.sampled_from(sound), changes), min_size=1, max_size=6)


STATUS = [{"MyType": kind, "Name": "a"} for kind in StatusAd.my_types]


def assert_sound_polls(cluster):
    for poller in ("slot-poller", "job-poller"):
        for status, events in poll_of(poller, cluster, settings())(NOW, "poll"):
            end = PollEnd(cycle=NOW, poll_id="poll", poller=poller, partitions=1, sources=(status,))
            assert [problem for each in (*events, end) if (problem := violation(each))] == []
            assert status.error is None
            assert len({event.identity() for event in events}) == len(events)
    assert all(0 <= value < math.inf for value in collected(cluster)[0].values())


class AnySchedd(Cluster):
    """Its one schedd has every job, whatever the job's id."""

    def ask_schedds(self, query, cycle):
        yield self._answer("schedd", "ap1.example.org", POOL, self.jobs, query)


def history_of(*ads, cursor=None):
    answer = Answer("schedd", "ap1", POOL, [*map(AdReader(HistoryAd).read, ads)], epoch=NOW)
    return batch_after(answer, cursor or Cursor(), settings())


@given(
    odd_ads(SlotAd, slot(1), slot(2)),
    odd_ads(StatusAd, *STATUS),
    odd_ads(QueueAd, job(1), job(2), job(3, JobStatus=1), job(4, JobStatus=5)),
)
def test_no_ads_make_an_event_that_breaks_a_limit(slots, others, jobs):
    assert_sound_polls(AnySchedd([*slots, *others], jobs))


@pytest.mark.parametrize("value", ODD, ids=lambda value: repr(value)[:20])
def test_no_one_attribute_makes_an_event_that_breaks_a_limit(value):
    def each_changed(ad_class, make):
        names = [name for name in AdReader(ad_class).projection if name != "MyType"]
        return [make(number) | {name: value} for number, name in enumerate(names)]

    slots = [*each_changed(SlotAd, slot), *map(slot, range(100, 150))]
    for ad in STATUS:
        slots += each_changed(StatusAd, lambda number, ad=ad: ad | {"Name": f"a{number}"})
    jobs = [*map(job, range(30)), *each_changed(QueueAd, lambda number: job(100 + number))]
    assert_sound_polls(AnySchedd(slots, jobs))
    assert not any(map(violation, history_of(*each_changed(HistoryAd, finished)).jobs))


RESTARTED = {"NumJobStarts": 2, "LastRemoteWallClockTime": 0, "MachineAttrSlotWeight0": 2}


@given(odd_ads(HistoryAd, finished(1), finished(2, **RESTARTED), finished(3, JobUniverse=11)))
def test_no_history_ads_make_an_event_that_breaks_a_limit(ads):
    batch = history_of(*ads)
    assert not any(map(violation, (*batch.jobs, *batch.findings, *batch.odd_figures)))


def test_negative_gpus_are_unreadable_and_the_other_slots_count():
    values, findings = verdict([slot(1, GPUs=-5), slot(2, GPUs=2)], [job(1), job(2)])
    assert {value for path, value in values.items() if path.endswith("gpus_held")} == {2}
    assert (values["slots.Busy"], values["join.coverage"], findings) == (2, 100, ["odd_ad"])


@pytest.mark.parametrize("name", ["RemoteUserCpu", "JobStartDate", "ResidentSetSize_RAW"])
def test_a_negative_figure_of_a_job_is_an_odd_ad(name):
    (finding,) = collected(Cluster([slot()], [job(**{name: -5})]))[1]
    assert (finding.kind, finding.detail.rpartition("no usable ")[2]) == ("odd_ad", name)


def test_a_negative_figure_of_a_daemon_is_a_gap_and_an_odd_ad():
    schedd = {"MyType": "Scheduler", "Name": "ap1", "TotalIdleJobs": -5, "TotalHeldJobs": 3}
    values, _ = verdict([slot(), schedd], [job()])
    assert (values.get("queue.schedd.ap1.idle"), values["queue.schedd.ap1.held"]) == (None, 3)
    sources = observe(Cluster([schedd]), NOW, settings()).sources
    assert [finding.kind for finding in source_findings(sources, NOW)] == ["odd_ad"]


def test_a_finished_job_with_a_negative_figure_is_published_without_it():
    batch = history_of(finished(1, NumJobStarts=-5))
    assert [(each.runs, each.cores) for each in batch.jobs] == [(None, 2)]
    assert "no usable NumJobStarts" in batch.odd_figures[0].detail


def test_an_end_in_the_far_future_does_not_take_the_cursor_there():
    batch = history_of(finished(1, EnteredCurrentStatus=9 * 10**9), cursor=Cursor(epoch=NOW - 50))
    assert batch.cursor.epoch == NOW - 50
