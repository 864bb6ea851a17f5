"""The poller's side of finished jobs: its cursor, its windows, and a cluster without slurmdbd."""

import threading
import time

import pytest
from msgspec.structs import replace

from jobtide.events import FinishedJob, RunEnd
from jobtide.producers.slurm_poller import history_rounds
from jobtide.producers.slurm_poller.history import SlurmHistory
from jobtide.runtime.context import Context, Options
from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import Health
from jobtide.runtime.services import SERVICES
from jobtide.sources.slurm.interface import Reply
from tests.support import json_lines
from tests.support.accounting import Accounting, Site, ended, listed
from tests.support.ads import NOW, settings

DAY = 86400
DOWN = Reply(error="connection refused")
NO_SLURMDBD = Reply(error="accounting is disabled", is_unavailable=True)


def alone(*runs, **sections):
    return Site(runs, has_aggregator=False, **sections)


def ids(site):
    return [each.job_id for each in site.events(FinishedJob)]


def test_the_backfill_reads_its_days_in_bounded_windows_with_no_hole():
    runs = [ended(str(day), -day * DAY - 50, -day * DAY + 5) for day in (31, 30, 9, 1)]
    site = alone(*runs, history={"backfill_days": 30})
    site.poll()
    assert ids(site) == ["30", "9", "1"]
    starts, ends = zip(*site.slurm.windows, strict=True)
    assert (starts, ends[-1]) == ((NOW - 30 * DAY, *ends[:-1]), NOW + 1)
    assert max(until - since for since, until in site.slurm.windows) <= 7 * DAY


def test_a_cycle_is_one_call_and_repeats_no_record_even_after_a_restart():
    site = alone(ended("1"), ended("2", 10, 70))
    site.poll()
    site.slurm.windows.clear()
    site.run_for(120)
    site.restart_poller()
    site.run_for(120)
    assert len(site.slurm.windows) == 4
    site.state_file = b"{}"
    site.restart_poller()
    site.run_for(60)
    assert ids(site) == ["1", "2"]


def test_a_record_that_reaches_slurmdbd_late_is_found():
    site = alone()
    site.run_for(540)
    site.slurm.runs.append(ended("1", 0, 30))
    site.run_for(60)
    assert ids(site) == ["1"]


def test_a_row_that_slurmdbd_fills_in_later_corrects_its_record():
    site = Site([ended("1", partition=None)])
    site.run_for(120)
    site.slurm.runs = [ended("1", account=None)]
    site.run_for(300)
    assert [(each.partition, each.account) for each in site.history()] == [("batch", "physics")]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_slurmdbd_that_is_down_moves_nothing_and_its_queue_is_read_later(is_restarted):
    site = alone()
    site.poll()
    cursor, site.slurm.failure = site.cursor(), DOWN
    site.run_for(7200)
    assert (site.cursor(), set(site.kinds())) == (cursor, {"source_down"})
    site.slurm.failure = None
    site.run_for(120)
    if is_restarted:
        site.restart_poller()
    # Only now has the controller handed over what it queued.
    site.slurm.runs.append(ended("1", 0, 300))
    site.run_for(600)
    assert ids(site) == ["1"]


def test_the_cursor_stays_while_kafka_is_away():
    site = alone(ended("1", 0, 30))
    site.poll()
    cursor, site.is_kafka_away = site.cursor(), True
    site.wait(3600)
    with pytest.raises(OutageError):
        site.poll()
    assert site.cursor() == cursor
    site.is_kafka_away = False
    site.restart_poller()
    site.poll()
    assert ids(site) == ["1"]


def test_an_end_that_the_aggregator_never_read_holds_the_cursor_and_is_sent_again():
    site = Site([ended("1"), ended("2", 600, 700)])
    site.run_for(600)
    site.pause(("cgroups", 0))
    site.run_for(1800)
    assert (ids(site), site.cursor().epoch) == (["1"], NOW + 700)
    # Kafka has expired the first copy.
    assert site.logs["cgroups", 0].pop().key() == b"hpc#2"
    site.resume(("cgroups", 0))
    site.run_for(2400)
    assert (ids(site), site.cursor().epoch) == (["1", "2"], site.now + 1)


def test_a_backfill_waits_for_the_aggregator(monkeypatch):
    monkeypatch.setattr(history_rounds, "_MAX_UNRECORDED", 2)
    site = Site([ended("0", 0, 30)])
    site.run_for(360)
    site.slurm.runs += [ended(str(n), -n * DAY - 9, -n * DAY) for n in range(6, 0, -1)]
    site.state_file = b"{}"
    site.restart_poller()
    site.poll()
    assert 2 <= len(site.events(RunEnd)) - 1 < 6
    site.run_for(600)
    assert sorted(ids(site)) == list("0123456")


def test_a_run_on_a_failed_node_is_corrected_when_its_job_turns_out_to_be_requeued():
    first = ended("7", -6 * DAY, -6 * DAY + 100, "NODE_FAIL")
    second = ended("7", -DAY, -DAY + 50, submit_epoch=first.end_epoch + 2)
    reused = [ended("8", -5 * DAY, -5 * DAY + 100, "NODE_FAIL"), ended("8", -DAY, -DAY + 50)]
    site = alone(first, second, *reused)
    site.poll()
    outcomes = [(e.job_id, e.status, e.failed, e.lost_core_seconds) for e in site.history()]
    assert sorted(outcomes, key=str) == [
        ("7", "completed", False, 0),
        ("7", "ended", None, 200),
        ("8", "completed", False, 0),
        ("8", "completed", True, 0),
    ]


def test_a_job_that_is_requeued_as_it_starts_and_then_cancelled_has_two_keys():
    run = ended("7", -100, -100, "REQUEUED")
    site = alone(run, ended("7", None, -50, "CANCELLED", submit_epoch=NOW - 100))
    site.run_for(120)
    assert [each.slurm_state for each in site.history()] == ["REQUEUED", "CANCELLED"]


def test_a_run_beyond_the_limits_is_counted_once_and_holds_up_no_other():
    site = alone(ended("1", cpus=-5), ended("2"))
    site.run_for(180)
    assert (ids(site), site.health.counters["events_dropped"]) == (["2"], 1)


def without_slurmdbd(*jobs):
    site = alone()
    site.slurm.failure, site.slurm.queued = NO_SLURMDBD, list(jobs)
    return site


def test_without_slurmdbd_each_ended_job_of_the_controller_is_published_once():
    running = listed(ended("2"), state="RUNNING", end_epoch=None)
    site = without_slurmdbd(listed(ended("1", state="FAILED", exit_code=3)), running)
    site.run_for(7200)
    site.restart_poller()
    site.run_for(60)
    (record,) = site.events(FinishedJob)
    assert (record.job_id, record.failed, record.exit_code) == ("1", True, 3)
    assert (record.core_seconds, record.cpu_seconds, site.kinds()) == (120, None, [])


def test_without_slurmdbd_a_requeue_ends_the_run_that_was_seen():
    running = listed(ended("7"), state="RUNNING", end_epoch=None, elapsed_seconds=100, restarts=0)
    site = without_slurmdbd(running)
    site.poll()
    again = {"state": "PENDING", "start_epoch": None, "submit_epoch": NOW + 20, "restarts": 1}
    site.slurm.queued = [replace(running, **again)]
    site.run_for(120)
    (record,) = site.events(FinishedJob)
    assert (record.requeued, record.end_epoch, record.lost_core_seconds) == (True, NOW + 20, 240)


@pytest.mark.parametrize(("silence", "gap_since"), [(240, None), (360, NOW)])
def test_without_slurmdbd_a_silence_beyond_min_job_age_is_a_gap(silence, gap_since):
    site = without_slurmdbd()
    site.poll()
    site.wait(silence)
    site.restart_poller()
    site.poll()
    site.restart_poller()
    site.slurm.queued = [listed(ended("1", 400, 410)), listed(ended("2", 400, 415))]
    site.run_for(180)
    assert site.kinds() == ["history_gap"] * bool(gap_since)
    assert [each.gap_since_epoch for each in site.events(FinishedJob)] == [gap_since, None]


def test_a_slurmdbd_that_appears_adds_usage_and_doubles_no_older_record():
    old = ended("1", -2 * DAY, -2 * DAY + 60)
    site = without_slurmdbd(listed(ended("2")))
    site.now = old.end_epoch
    kernel = {"scheduler": "slurm", "site": "lab", "pool": "hpc", "status": "ended"}
    times = {"start_epoch": old.start_epoch + 1.3, "end_epoch": old.end_epoch + 0.4}
    site.append(0, FinishedJob(job_id="1", **kernel, **times))
    site.now = NOW
    site.run_for(120)
    site.slurm.failure, site.slurm.runs = None, [old, ended("2", cpu_seconds=90.0)]
    site.run_for(60)
    records = [(each.job_id, each.slurm_state, each.cpu_seconds) for each in site.history()]
    assert records == [("1", "COMPLETED", None), ("2", "COMPLETED", 90)]


def test_a_hung_slurmdbd_does_not_delay_the_poll_and_print_keeps_no_state(tmp_path, capfd):
    answers = threading.Event()

    class Hung(Accounting):
        def ended_runs(self, since, until):
            assert answers.wait(30)
            return super().ended_runs(since, until)

    ago = int(time.time()) - NOW - 60
    given = (
        settings(state_directory=str(tmp_path)),
        Health("", 60),
        Options(once=True, to_stdout=True),
    )
    context = Context(SERVICES["slurm-poller"], *given)
    history = SlurmHistory(context, Hung([ended("1", ago - 9, ago)], time.time))
    for _ in range(3):
        history.after_poll(Reply())
    answers.set()
    history.close()
    printed = [(each["type"], each["job_id"]) for each in json_lines(capfd.readouterr().out)]
    assert (printed, list(tmp_path.iterdir())) == ([("FinishedJob", "1")], [])
