"""Which records `jobtide stat` shows."""

import math

from jobtide.events import StepStats
from jobtide.events.codec import to_json_line
from jobtide.tools.stat.steps import step_stats
from jobtide.tools.stat.table import last_of_each
from tests.support import complaint, jobtide, json_lines
from tests.support.nodes import end, sample


def record(step, job_start, epoch, nodes=1):
    return StepStats(
        scheduler="slurm",
        cluster="hpc",
        job_id="7",
        step=step,
        job_start_epoch=job_start,
        start_epoch=job_start,
        epoch=epoch,
        nodes=nodes,
        tasks=1,
    )


def recorded(folder, *events):
    (folder / "events").write_bytes(b"".join(map(to_json_line, events)))
    return folder / "events"


def test_a_steps_last_record_counts_even_if_a_late_node_has_moved_the_jobs_start():
    records = [record("0", 101, 200), record("1", 101, 300), record("0", 100, 200, nodes=2)]
    assert last_of_each(records) == [records[2], records[1]]


def test_an_earlier_runs_records_do_not_count_even_if_they_come_last():
    records = [record("0", 100, 200), record("0", 500, 600), record("1", 100, 300)]
    assert last_of_each([*records, record("0", 100, 250)]) == [records[1]]


def test_a_file_gives_only_the_last_run():
    events = [end(10, 5, step="1"), end(11, 5), sample(200, 3, step="0", began=190)]
    assert [(each.step, each.cpu_seconds) for each in step_stats(events)] == [("0", 3)]


def test_an_event_in_a_file_that_breaks_a_limit_spoils_no_sum(tmp_path):
    events = [sample(10, 5, step="0"), sample(10, 1e300, step="0", node="b")]
    events.append(sample(10, math.pi, step="0", node="c", cores=-64))
    result = jobtide("stat", "7", "--json", "--events", recorded(tmp_path, *events))
    assert [(each["cpu_seconds"], each["cores"]) for each in json_lines(result.stdout)] == [(5, 2)]
    assert result.stderr.count("breaks a limit") == 2


def test_control_characters_are_escaped_in_the_table_and_on_stderr(tmp_path):
    events = [sample(10, 5, step=step, node="a\x1b[2J", tasks=[(0, 1, 1)]) for step in ("", "x\ny")]
    file = recorded(tmp_path, *events)
    _, first, second = jobtide("stat", "7", "--events", file).stdout.splitlines()
    assert r"a\x1b[2J" in first
    assert second.startswith(r"7.x\ny ")
    assert r"8\x1b[2J" in complaint("stat", "8\x1b[2J", "--events", file, status=1)
