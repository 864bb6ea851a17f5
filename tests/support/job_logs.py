"""Holds jobtide's reader of job event logs to HTCondor's own."""

from datetime import datetime

import pytest
from msgspec.structs import asdict

from jobtide.producers.lifecycle_reporter.following import LogFollower

# HTCondor's name for the reason that each type of event gives, where jobtide publishes it.
_REASONS = {7: "Message", 9: "Reason", 12: "HoldReason", 13: "Reason", 24: "Reason"}
_AD_INFORMATION = 28


def our_entries(path):
    """Every entry of the log and of its rotated files."""
    follower, positions, entries = LogFollower(path), [], []
    while True:
        batch = follower.read(positions, wait=False)
        assert not batch.unreadable, f"{path}: {batch.unreadable} entries were not understood"
        if not batch.entries:
            return entries
        entries += batch.entries
        positions = batch.positions


def _bindings():
    return pytest.importorskip("htcondor2", reason="HTCondor's bindings exist only for Linux")


def _can_be_reference_for(path):
    """The reader of 24.0 crashes on XML, and stops after the first event of JSON.

    CI compares those formats in its pass with the current bindings.
    """
    is_text = path.read_bytes().lstrip()[:1] not in (b"<", b"{")
    return is_text or not _bindings().version().split()[1].startswith("24.0.")


def their_events(path):
    """The same from `htcondor2.JobEventLog`, without the files' headers."""
    htcondor = _bindings()
    numbered = sorted(path.parent.glob(f"{path.name}.[0-9]*"), key=lambda p: -int(p.suffix[1:]))
    events = []
    for file in [*path.parent.glob(f"{path.name}.old"), *numbered, path]:
        with htcondor.JobEventLog(str(file)) as log:
            events += log.events(stop_after=0)
    return [each for each in events if not each.get("Info", "").startswith("Global JobLog:")]


def assert_readers_agree(path):
    """Compare every event of a log that nobody writes to any more. Returns how many it has."""
    ours = our_entries(path)
    if not _can_be_reference_for(path):
        return len(ours)
    theirs = their_events(path)
    assert [entry.code for entry in ours] == [event["EventTypeNumber"] for event in theirs], path
    for number, (entry, event) in enumerate(zip(ours, theirs, strict=True), 1):
        where = f"{path}, event {number}"
        expected = _expected_fields(event)
        found = {name: value for name, value in asdict(entry).items() if name in expected}
        assert found == expected, f"{where}: {found} != {expected}"
        # In the hour that repeats, HTCondor takes either meaning of a local time.
        assert event.timestamp in (int(entry.epoch), int(entry.later_epoch)), where
        if "." in event["EventTime"]:
            fraction = datetime.fromisoformat(event["EventTime"]).microsecond / 1e6
            assert entry.epoch % 1 == pytest.approx(fraction, abs=1e-3), where
        if entry.code == _AD_INFORMATION:
            _assert_same_attributes(entry.ad, event, where)
    return len(ours)


def _expected_fields(event):
    code = event["EventTypeNumber"]
    ids = {name.lower(): event.get(name, -1) for name in ("Cluster", "Proc", "Subproc")}
    if code == _AD_INFORMATION:
        return ids
    return ids | {
        "address": event.get("ExecuteHost" if code in (1, 14) else "SubmitHost"),
        "slot_name": event.get("SlotName"),
        "dag_node": _dag_node(event),
        "exit_code": _unless_negative(event.get("ReturnValue")),
        "signal": _unless_negative(event.get("TerminatedBySignal")),
        "reason": event.get(_REASONS[code], "").strip() or None if code in _REASONS else None,
        "hold_code": event.get("HoldReasonCode") if code == 12 else None,
        "materialized_jobs": event.get("NextProcId"),
    }


def _unless_negative(number):
    """A parallel node's end has -1 for the one that does not apply."""
    return None if number == -1 else number


def _dag_node(event):
    import classad2

    notes = event.get("LogNotes") or event.get("SkipEventLogNotes") or ""
    if notes.startswith("DAG Node: "):
        return notes.removeprefix("DAG Node: ")
    # Bindings before 25.11 hand over the structured notes as text.
    ad = classad2.ClassAd(notes) if notes.startswith("[") else event.get("StructuredNotes", event)
    return ad.get("DAGNodeName")


def _assert_same_attributes(ad, event, where):
    for name, value in event.items():
        is_plain = isinstance(value, str | int) and name not in ("EventTime", "MyType")
        if is_plain:
            assert ad.get(name.lower()) == value, f"{where}: {name}"
