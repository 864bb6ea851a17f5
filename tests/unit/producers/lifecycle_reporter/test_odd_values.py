"""One entry with an over-long or impossible value costs no other."""

import pytest

from jobtide.events import Finding, JobStatus, codec
from jobtide.events.limits import violation
from jobtide.producers.lifecycle_reporter.reporter import Progress
from tests.support.lifecycle import sequences
from tests.unit.producers.lifecycle_reporter.test_formats import TASK, as_json, events_of
from tests.unit.producers.lifecycle_reporter.test_reporter import entry, reported

LONG = "x" * 900_000


def with_ad(**attributes):
    lines = "".join(f'\n{name} = "{value}"' for name, value in attributes.items())
    return entry(0, 2) + entry(28, 2, body=f"Job ad information event triggered.{lines}")


ODD = {
    "id": with_ad(GlobalJobId=LONG),
    "task": with_ad(JobtideTask=LONG),
    "link": with_ad(JobtideTask="é" * 4000, JobtideLink="{task}" * 600),
    "host": as_json(0, 2, SubmitHost=LONG),
    "node": as_json(0, 2, DAGNodeName=LONG),
    "reason": as_json(12, 2, HoldReason=LONG, HoldReasonCode=10**40),
    "surrogate": as_json(12, 2, HoldReason="\ud800"),
    "year 1": as_json(0, 2, EventTime="0001-06-15T12:00:00Z"),
    "year 9999": as_json(0, 2, EventTime="9999-06-15T12:00:00Z"),
    "cluster": as_json(0, 10**40),
    "blank lines": entry(1, 2, body="Job executing on host: a" + "\n" * 900_000 + "b"),
    "headers": entry(12, 2, body="Job was held.\n\t" + entry(1).partition("\n")[0][:38] * 25_000),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_entry_gives_only_events_that_kafka_and_consumers_take(tmp_path, name):
    events = events_of(tmp_path, entry(0) + ODD[name] + entry(1) + entry(9))
    assert sequences(events, TASK) == {"1.0": "submitted running cancelled"}
    assert not any(map(violation, events))
    assert max(len(codec.encode(event)[0]) for event in events) < 100_000


def test_an_impossible_time_is_a_finding_and_spoils_no_later_event(tmp_path):
    events = events_of(tmp_path, ODD["year 9999"] + as_json(9, 2))
    assert [each.kind for each in events if isinstance(each, Finding)] == ["odd_log_entry"]
    assert [each.state for each in events if isinstance(each, JobStatus)] == ["cancelled"]


def test_an_id_beyond_the_limit_in_saved_state_is_refused_alone(tmp_path):
    progress, log = Progress(), tmp_path / "log"
    log.write_text(entry(0) + entry(0, 2))
    reported(log, progress=progress)
    progress.state.queued_jobs["2.0"].identity.task_id = LONG
    log.write_text(log.read_text() + entry(9, 2) + entry(9))
    finding, status = reported(log, progress=progress)
    assert (finding.kind, status.job, status.state) == ("refused_event", "1.0", "cancelled")
    assert len(finding.detail) < 1000


def test_junk_at_the_start_of_a_rotated_log_does_not_end_the_reporter(tmp_path):
    progress, log = Progress(), tmp_path / "log"
    log.write_text(entry(0))
    reported(log, progress=progress)
    log.rename(tmp_path / "log.old")
    log.write_text("\0" * 100 + "\n" + entry(9))
    assert sequences(reported(log, progress=progress), TASK) == {"1.0": "cancelled"}
