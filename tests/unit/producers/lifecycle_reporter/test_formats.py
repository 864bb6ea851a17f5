"""Reading each format, address and note of a job event log."""

import json
import os
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import msgspec
import pytest

from jobtide.events import Finding, JobStatus
from jobtide.producers.lifecycle_reporter.reporter import Progress
from tests.support import ROOT
from tests.support.job_logs import assert_readers_agree, our_entries
from tests.support.lifecycle import sequences
from tests.unit.producers.lifecycle_reporter.test_reporter import BODIES, entry, reported

CASES = ROOT / "tests/cases/logs"
TASK = "ap1.example.org#1"
ATTRIBUTES = {
    0: {"SubmitHost": "<192.0.2.1:9618?alias=ap1.example.org&noUDP>"},
    1: {"ExecuteHost": "<192.0.2.2:9618>", "SlotName": "slot1_1@wn1.example.org"},
    12: {"HoldReason": "Out of memory", "HoldReasonCode": 34},
    9: {"Reason": "via condor_rm (by user ana)"},
}


def event_ad(code, cluster, attributes):
    ad = {"EventTypeNumber": code, "Cluster": cluster, "Proc": 0, "Subproc": 0}
    return ad | {"EventTime": "2025-06-15T12:00:00"} | ATTRIBUTES[code] | attributes


def as_json(code, cluster=1, **attributes):
    return json.dumps(event_ad(code, cluster, attributes), indent=2) + "\n"


def as_xml(code, cluster=1, **attributes):
    lines = ["<c>"]
    for name, value in event_ad(code, cluster, attributes).items():
        element = f"<i>{value}</i>" if isinstance(value, int) else f"<s>{escape(value)}</s>"
        lines.append(f'    <a n="{name}">{element}</a>')
    return "\n".join([*lines, "</c>\n"])


def events_of(tmp_path, text):
    (tmp_path / "log").write_text(text)
    return reported(tmp_path / "log")


@pytest.mark.parametrize("log", sorted(CASES.glob("**/*.log")), ids=lambda log: log.name)
def test_both_readers_agree_on_the_cases(log):
    assert assert_readers_agree(log)


@pytest.mark.parametrize("log", ["xml.log", "json.log"])
def test_xml_and_json_are_read(log):
    assert sequences(reported(CASES / log), "192.0.2.1#7") == {"7.0": "submitted"}


@pytest.mark.parametrize("write", [as_xml, as_json])
def test_a_log_that_grows_byte_by_byte_gives_the_events_of_the_text_format(tmp_path, write):
    expected = events_of(tmp_path, "".join(map(entry, ATTRIBUTES)))
    data, saved, events = "".join(map(write, ATTRIBUTES)).encode(), b"{}", []
    for size in range(len(data) + 1):
        (tmp_path / "growing").write_bytes(data[:size])
        progress = msgspec.json.decode(saved, type=Progress)
        events += reported(tmp_path / "growing", progress=progress)
        saved = msgspec.json.encode(progress)
    assert events == expected
    assert_readers_agree(tmp_path / "growing")


@pytest.mark.parametrize("write", [entry, as_xml, as_json])
def test_half_an_event_from_a_writer_that_died_costs_no_other(tmp_path, write):
    events = events_of(tmp_path, write(0) + write(1)[:30] + write(12))
    assert sequences(events, TASK) == {"1.0": "submitted held"}


def test_a_log_may_change_its_format(tmp_path):
    prolog = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
    events = events_of(tmp_path, prolog + as_xml(0) + entry(1) + as_json(12) + entry(9))
    assert sequences(events, TASK) == {"1.0": "submitted running held cancelled"}


@pytest.mark.parametrize("write", [as_xml, as_json])
def test_a_new_file_that_ends_like_the_old_one_is_read_from_its_start(tmp_path, write):
    progress = Progress()
    for cluster in (1, 2):
        (tmp_path / "log").write_text(write(0, cluster, UserNotes="the same " * 50))
        events = reported(tmp_path / "log", progress=progress)
    assert events[-1].job == "2.0"


@pytest.mark.parametrize("junk", ['{\n  "Cluster": 1\n}\n', "{\n  [\n}\n", "<c>\n<a>&x;\n</c>\n"])
def test_an_ad_that_is_no_event_is_a_finding(tmp_path, junk):
    events = events_of(tmp_path, as_json(0) + junk + as_json(9))
    assert [event.kind for event in events if isinstance(event, Finding)] == ["odd_log_entry"]
    assert sequences(events, TASK) == {"1.0": "submitted cancelled"}


def test_an_event_that_a_reason_quotes_stays_text(tmp_path):
    reason = "see 005 (002.000.000) 2025-06-15 12:00:00 Job terminated. Code 1 Subcode 2"
    held = f"Job was held.\n\t{reason}\n\tCode 3 Subcode 0"
    status = events_of(tmp_path, entry(0) + entry(12, body=held))[-1]
    assert (status.job, status.backend_reason, status.backend_code) == ("1.0", reason, 3)
    assert_readers_agree(tmp_path / "log")


@pytest.mark.parametrize("date", ["2025-06-15 ", "06/15 "])
def test_utc_and_fractions_go_with_either_date(tmp_path, date):
    expected = datetime(2025, 6, 15, 12, 0, 0, 250000, UTC).timestamp()
    (tmp_path / "log").write_text(f"000 (001.000.000) {date}12:00:00.250Z {BODIES[0]}\n...\n")
    os.utime(tmp_path / "log", (expected, expected))
    assert [each.epoch for each in our_entries(tmp_path / "log")] == [expected]


def test_rotated_files_are_read_by_their_numbers_whatever_their_times(tmp_path):
    for modified, (name, code) in enumerate({"log": 13, "log.2": 12, "log.10": 0}.items()):
        (tmp_path / name).write_text(entry(code))
        os.utime(tmp_path / name, (modified, modified))
    assert sequences(reported(tmp_path / "log"), TASK) == {"1.0": "submitted held idle"}


@pytest.mark.parametrize(
    ("address", "host"),
    [
        ("<192.0.2.7:9618>", "192.0.2.7"),
        ("<wn-7.example.org:9618?sock=startd_1>", "wn-7.example.org"),
        ("<[2001:db8::7]:9618?addrs=[2001-db8--7]-9618+192.0.2.7-9618&noUDP>", "2001:db8::7"),
        ("<[2001:db8::7]:9618?alias=wn7.example.org>", "wn7.example.org"),
        ("<?addrs=[2001-db8--7]-9618>", "2001:db8::7"),
        ("<10.0.0.7:9618?CCBID=192.0.2.1:9618%3falias%3dcm.example.org#12&PrivNet=a>", "10.0.0.7"),
        ("<192.0.2.7:9618?PrivAddr=%3c10.0.0.7:9618%3e&alias=wn7.example.org>", "wn7.example.org"),
        ('{[ p="primary"; a="192.0.2.7"; port=9618; n="Internet"; ]}', "192.0.2.7"),
        ("<10.0.0.7:9618>\n\tSlotName: slot1_2@glidein_1_2@wn7.example.org", "wn7.example.org"),
        ("<192.0.2.7:9618>\n\tSlotName: slot1", "192.0.2.7"),
        ("wn7.example.org", "wn7.example.org"),
        ("condor ce@ce1.example.org cm.example.org:9619", "ce1.example.org"),
        ("arc https://arc.example.org:443/arex", "arc.example.org"),
        ("batch slurm ana@login.example.org:22 --rgahp-key k", "login.example.org"),
        ("batch slurm", None),
        ("MPI_job", None),
        ("12.0", None),
    ],
)
def test_the_node_is_the_whole_host_of_any_address(tmp_path, address, host):
    events = events_of(tmp_path, entry(0) + entry(1, body=f"Job executing on host: {address}"))
    assert (events[-1].state, events[-1].node) == ("running", host)
    assert_readers_agree(tmp_path / "log")


@pytest.mark.parametrize(
    ("notes", "node"),
    [
        ("DAG Node: splice+A", "splice+A"),
        ('[ DAGNodeName = "A"; JobBatchName = "w.dag+40" ]', "A"),
        ('[ JobBatchName = "DAG Node: B"; DAGNodeName = "z\\303\\274rich\\"1" ]', 'zürich"1'),
        ('[ JobBatchName = "DAG Node: B" ]', None),
    ],
)
def test_a_nodes_name_is_read_from_old_and_new_notes(tmp_path, notes, node):
    (tmp_path / "log").write_text(entry(0, body=f"{BODIES[0]}\n    {notes}"))
    assert our_entries(tmp_path / "log")[0].dag_node == node
    assert_readers_agree(tmp_path / "log")


RECONNECT_FAILED = (
    "Job reconnection failed\n    Job lease expired\n"
    "    Can not reconnect to slot1@wn1.example.org, rescheduling job"
)
SHADOW_EXCEPTION = (
    "Shadow exception!\n\tDisk is full\n"
    "\t0  -  Run Bytes Sent By Job\n\t0  -  Run Bytes Received By Job"
)


@pytest.mark.parametrize(
    ("code", "body", "change"),
    [
        (2, "(0) Job file not executable.", None),
        (7, SHADOW_EXCEPTION, ("idle", "Disk is full")),
        (12, "Job was held.\n\tReason unspecified\n\tCode 0 Subcode 0", ("held", None)),
        (21, "Error from starter on slot1@wn1:\n\tNo such file\n\tCode 6 Subcode 2", None),
        (
            22,
            "Job disconnected, attempting to reconnect\n    Socket closed\n"
            "    Trying to reconnect to slot1@wn1.example.org <192.0.2.2:9618>",
            None,
        ),
        (
            23,
            "Job reconnected to slot1@wn1.example.org\n    startd address: <192.0.2.2:9618>\n"
            "    starter address: <192.0.2.2:9619>",
            None,
        ),
        (24, RECONNECT_FAILED, ("idle", "Job lease expired")),
        (26, "Detected Down Grid Resource\n    GridResource: batch slurm", None),
        (27, "Job submitted to grid resource\n    GridResource: batch a\n    GridJobId: b", None),
        (29, "The job's remote status is unknown", None),
        (40, "Started transferring input files\n\tTransferring to host: <192.0.2.9:9618>", None),
        (46, "Dataflow job was skipped.", None),
    ],
)
def test_what_the_rarer_events_do_to_a_running_job(tmp_path, code, body, change):
    events = events_of(tmp_path, entry(0) + entry(1) + entry(code, body=body))
    statuses = [(each.state, each.backend_reason) for each in events if isinstance(each, JobStatus)]
    assert statuses[2:] == ([change] if change else [])
    assert_readers_agree(tmp_path / "log")
