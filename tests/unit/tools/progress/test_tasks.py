import pytest
from msgspec.structs import replace

from jobtide.events.lifecycle_builders import JobIdentity, job_status
from tests.support import complaint, jobtide, json_lines
from tests.support.ads import settings
from tests.support.model import Model
from tests.unit.producers.lifecycle_reporter.test_reporter import BODIES, entry, summaries


def status(reporter, epoch, state, task="ap1.example.org#1"):
    return job_status(JobIdentity("htcondor", task, "1.0", "id"), reporter, epoch, state=state)


def test_the_submit_side_outranks_the_worker_even_where_it_knows_only_the_schedds_host():
    events = [
        status("submit", 5, "cancelled"),
        status("worker", 6, "failed", "q@ap1.example.org#1"),
    ]
    (task,) = summaries(events)
    assert (task.jobs, task.states.cancelled, task.progress_percent) == (1, 1, 100)


@pytest.mark.parametrize("blank", ["task_id", "job", "job_id"])
def test_an_event_without_its_ids_is_refused_with_a_finding(blank):
    event = replace(status("worker", 1, "running"), **{blank: " "})
    model = Model(settings())
    model.append(-1, event)
    model.drain()
    assert (model.kinds(), summaries([event])) == ({"refused_event"}, [])


def test_progress_reads_what_the_reporter_printed(tmp_path):
    failure = entry(5, body=BODIES[5].replace("value 0", "value 2"))
    (tmp_path / "log").write_bytes((entry(0) + entry(1) + failure).replace("\n", "\r\n").encode())
    printed = jobtide("lifecycle-reporter", "--log", tmp_path / "log", "--once", "--print").stdout
    (events := tmp_path / "events").write_text(printed)
    (task,) = json_lines(jobtide("progress", 1, "--events", events, "--json").stdout)
    assert task["failures_by_node"] == {"wn1.example.org": 1}
    assert "100 %  2 ×1" in jobtide("progress", "--events", events).stdout
    assert "no event of the task 2" in complaint("progress", 2, "--events", events, status=1)
    assert "not a job event log" in complaint("lifecycle-reporter", "--log", events, "--print")
    assert "No such file" in complaint(
        "lifecycle-reporter", "--log", tmp_path / "x", "--once", "--print"
    )
