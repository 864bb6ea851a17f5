import contextlib
import random
from datetime import datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.events import Finding, JobStatus
from jobtide.producers.lifecycle_reporter.log_format import parse_entry
from jobtide.producers.lifecycle_reporter.reporter import LogReporter, Progress
from jobtide.runtime.errors import OutageError
from jobtide.runtime.settings import Lifecycle
from jobtide.tools.progress.tasks import Tasks
from tests.support.model import Recorder

BODIES = {
    0: "Job submitted from host: <192.0.2.1:9618?addrs=192.0.2.1-9618&alias=ap1.example.org>",
    1: "Job executing on host: <192.0.2.2:9618>\n\tSlotName: slot1_1@wn1.example.org",
    4: "Job was evicted.\n\t(0) CPU times",
    5: "Job terminated.\n\t(1) Normal termination (return value 0)",
    6: "Image size of job updated: 35",
    9: "Job was aborted.\n\tvia condor_rm (by user ana)",
    10: "Job was suspended.",
    11: "Job was unsuspended.",
    12: "Job was held.\n\tOut of memory\n\tCode 34 Subcode 0",
    13: "Job was released.\n\tvia condor_release",
}


def entry(code, cluster=1, second=0, body=None):
    header = f"{code:03} ({cluster:03}.000.000) 2025-06-15 12:00:{second:02}"
    return f"{header} {body or BODIES[code]}\n...\n"


def reported(path, sink=None, progress=None, save=lambda progress: None):
    sink = sink or Recorder()
    reporter = LogReporter(path, Lifecycle(), progress or Progress(), save)
    while reporter.step(sink, wait=False):
        pass
    reporter.save()
    return sink.events


def summaries(events):
    tasks = Tasks()
    for event in events:
        tasks.add(event)
    return tasks.summaries()


@pytest.mark.parametrize(
    ("codes", "states"),
    [
        ([0, 1, 6, 10, 11, 5], "submitted running suspended running completed"),
        ([0, 1, 4, 6, 12, 13, 1, 5], "submitted running held idle running completed"),
        ([0, 1, 12, 4, 9], "submitted running held cancelled"),
        ([0, 1, 4, 1, 4, 9], "submitted running idle running cancelled"),
    ],
)
def test_states(tmp_path, codes, states):
    (tmp_path / "log").write_text("".join(map(entry, codes)))
    statuses = [event for event in reported(tmp_path / "log") if isinstance(event, JobStatus)]
    assert [status.state for status in statuses] == states.split()
    assert (statuses[-1].task_id, statuses[-1].attempt) == ("ap1.example.org#1", codes.count(1))
    assert all(
        (s.backend_code, s.backend_reason) == (34, "Out of memory")
        for s in statuses
        if s.state == "held"
    )


@pytest.mark.parametrize("line_end", ["\r\n", "\r", "  \n"])
def test_a_log_that_an_editor_saved_reads_the_same(tmp_path, line_end):
    text = "".join(map(entry, (0, 1, 12)))
    (tmp_path / "clean").write_text(text)
    (tmp_path / "saved").write_bytes(text.replace("\n", line_end).rstrip().encode())
    assert reported(tmp_path / "saved") == reported(tmp_path / "clean")


def test_a_date_without_a_year_is_the_last_such():
    new_year = datetime(2026, 1, 1, 0, 5).timestamp()
    found = parse_entry("000 (001.000.000) 12/31 23:59:00 Job submitted", new_year)
    assert found.epoch == new_year - 360


@given(st.integers())
def test_rotations_torn_writes_refusals_and_restarts_lose_no_event(tmp_path_factory, seed):
    chance, folder = random.Random(seed), tmp_path_factory.mktemp("logs")
    entries = [entry(code, cluster, code) for code in (0, 1, 12, 13, 5) for cluster in (1, 2, 3)]
    (folder / "whole").write_text("".join(entries))
    saved, sink, rotations = [b"{}"], Recorder(), 0

    class Refusing(Recorder):
        def flush(self):
            if self.sent:
                raise OutageError("refused")

    def restart(sink, save):
        reported(folder / "log", sink, msgspec.json.decode(saved[-1], type=Progress), save)

    for text in entries:
        cut = chance.randrange(len(text))
        for part in (text[:cut], text[cut:]):
            with (folder / "log").open("a") as file:
                file.write(part)
            if (luck := chance.random()) < 0.2:
                restart(sink, lambda progress: saved.append(msgspec.json.encode(progress)))
            elif luck < 0.3:
                restart(sink, lambda progress: None)
            elif luck < 0.4:
                with contextlib.suppress(OutageError):
                    restart(
                        Refusing(), lambda progress: saved.append(msgspec.json.encode(progress))
                    )
        if chance.random() < 0.2:
            for number in range(rotations, 0, -1):
                (folder / f"log.{number}").rename(folder / f"log.{number + 1}")
            (folder / "log").rename(folder / "log.1")
            rotations += 1
    restart(sink, lambda progress: None)

    expected = reported(folder / "whole")
    assert list({event.id: event for event in sink.events}.values()) == expected
    replayed = sink.events * 2
    chance.shuffle(replayed)
    assert summaries(replayed) == summaries(expected)


def test_a_log_that_is_replaced_and_an_entry_that_is_no_event_are_findings(tmp_path):
    progress = Progress()
    (tmp_path / "log").write_text(entry(0))
    reported(tmp_path / "log", progress=progress)
    (tmp_path / "log").write_text(entry(0, 2) + "what?\n...\n005 (0" + "\n" + entry(5, 2))
    events = reported(tmp_path / "log", progress=progress)
    assert [e.kind for e in events if isinstance(e, Finding)] == ["log_gap", "odd_log_entry"]
    assert events[-1].state == "completed"


def test_a_dags_retry_replaces_the_try_before_and_a_post_script_has_the_last_word(tmp_path):
    node, failure = (
        f"{BODIES[0]}\n    DAG Node: A",
        "Job terminated.\n\t(0) Abnormal termination (signal 9)",
    )
    post = "POST Script terminated.\n\t(1) Normal termination (return value 3)\n    DAG Node: A"
    (tmp_path / "d.dagman.log").write_text(entry(0, 8) + entry(1, 8))
    tries = [entry(0, 9, body=node), entry(5, 9, body=failure), entry(0, 10, body=node)]
    (tmp_path / "d.nodes.log").write_text("".join([*tries, entry(5, 10), entry(16, 10, body=post)]))
    (task,) = summaries(reported(tmp_path / "d.dagman.log") + reported(tmp_path / "d.nodes.log"))
    assert (task.task_id, task.jobs, task.failures_by_exit_code) == (
        "ap1.example.org#8",
        1,
        {"3": 1},
    )


@given(st.integers(0, 300), st.binary(max_size=20))
def test_damage_stops_nothing(tmp_path_factory, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged"
    data = (entry(0) + entry(28, body='Ad\nOwner = "ana"\nJobtideInput = 1') + entry(12)).encode()
    path.write_bytes(data[: at + 3] + junk + data[at + 3 :] + b"\n...\n" + entry(9, 2).encode())
    assert reported(path)[-1].state == "cancelled"
