"""`report`, `job`, `stat` and `progress` take a key's last record that keeps the limits."""

import json
import math

import pytest

from tests.released import schemas
from tests.released.rig import Rig, finish
from tests.support import json_lines

# The embedded broker cannot look up a time. So early, every reader starts at the oldest message.
T = 3600
JOB = {"scheduler": "slurm", "job_id": "7", "start_epoch": T - 900}
RECORD = JOB | {"type": "FinishedJob", "site": "lab", "pool": "hpc", "status": "ended", "cores": 8}
STEP = JOB | {"type": "StepStats", "cluster": "hpc", "step": "0", "job_start_epoch": T - 900}


@pytest.fixture(scope="module")
def rig():
    with Rig(cluster="hpc") as rig:
        for cpu_seconds in (1800, 3600, math.nan):
            figures = {"cpu_seconds": cpu_seconds}
            record = RECORD | figures | {"end_epoch": T, "core_seconds": 7200}
            rig.publish(record, f"hpc#7#{T - 900}")
            rig.publish(STEP | figures | {"epoch": T, "nodes": 1, "tasks": 1}, "hpc#7")
        rig.publish(RECORD | {"job_id": "8", "end_epoch": T, "core_seconds": math.inf}, "hpc#8#0")
        status = schemas.example("JobStatus")
        rig.publish(status, status["task_id"])
        rig.publish(status | {"job": "other", "epoch": 1e300}, status["task_id"])
        rig.flush()
        yield rig


def answer(rig, *arguments):
    output, errors = finish(rig.start(*arguments, now=T + 60))
    assert "breaks a limit" in errors
    return output


def test_report(rig):
    answer(rig, "report", "--out", rig.folder)
    summary = json.loads((rig.folder / "summary.json").read_text())
    assert (summary["jobs"], summary["cpu_hours"], summary["core_hours"]) == (1, 1, 2)


def test_job(rig):
    summary = json.loads(answer(rig, "job", "7", "--json"))
    assert summary["finished"]["cpu_seconds"] == summary["worst_step"]["cpu_seconds"] == 3600


def test_stat(rig):
    assert [each["cpu_seconds"] for each in json_lines(answer(rig, "stat", "7", "--json"))] == [
        3600
    ]


def test_progress(rig):
    assert [each["jobs"] for each in json_lines(answer(rig, "progress", "--json"))] == [1]
