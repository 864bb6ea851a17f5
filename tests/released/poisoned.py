"""The state that release 0.1.0 saved after nodes had sent NaN, infinity and huge numbers.

Later releases refuse such events, so only that one can write the sample:
`python -m tests.released.poisoned FOLDER`, with the `services` folder of its checkout.
"""

import json
import math
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from tests.released import inputs
from tests.released.inputs import GIB, T
from tests.released.rig import Rig
from tests.support import json_lines

SAMPLE = Path(__file__).with_name("stored") / "poisoned-jobs-1.jsonl"
SOUND = "sound"
# What the node b of each job sent. Its node a is sound.
POISONS = {
    "nan_start": {"start_epoch": math.nan},
    "nan_time": {"epoch": math.nan},
    "infinite_cpu": {"cpu_seconds": math.inf},
    "huge_memory": {"rss_bytes": 1 << 62},
    "negative_cores": {"cores": -64},
    "huge_task": {"step": "0", "tasks": [{"task": 1, "rss_bytes": 1 << 62}]},
}


def _sample(job, node, at, **fields):
    """The job began at T - 100, and keeps one of each node's four cores busy."""
    return {
        "type": "CgroupSample",
        "scheduler": "slurm",
        "cluster": "hpc",
        "node": node,
        "job_id": job,
        "start_epoch": T - 100,
        "created_epoch": T - 100,
        "epoch": T + at,
        "interval_seconds": 10,
        "cpu_seconds": 100 + at,
        "rss_bytes": GIB,
        "cores": 4,
    } | fields


def _publish(rig, at, event):
    rig.publish(event, inputs.node_key(event), T + at)


def _aggregate(rig, cycle, environ=None):
    """Run the aggregator until it has committed the cycle."""
    rig.flush()
    process = rig.start("step-aggregator", now=cycle + 1, environ=environ)
    rig.wait(
        lambda: str(cycle) in (rig.committed("step-aggregator", "cgroups")["metadata"] or ""),
        process,
    )
    rig.stop(process)


def record(release):
    environ = {"PYTHONPATH": release}
    with Rig(cluster="hpc") as rig:
        _aggregate(rig, T - 60, environ)
        for job in (SOUND, *POISONS):
            # The peak of memory is in the state alone.
            _publish(rig, -10, _sample(job, "a", -20, rss_bytes=3 * GIB))
            _publish(rig, -10, _sample(job, "a", -10))
            _publish(rig, -10, _sample(job, "b", -10, **POISONS.get(job, {})))
        _aggregate(rig, T, environ)
        rows = [rig.committed("step-aggregator", "cgroups")]
        rows += rig.dump("cgroups", T) + rig.dump("internal.jobs", T)
    SAMPLE.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@cache
def resumed():
    """What today's aggregator makes of the sample, and of the jobs' ends after a restart."""
    with Rig(cluster="hpc") as rig:
        rig.restore(json_lines(SAMPLE.read_text()))
        _aggregate(rig, T + 60)
        for job in (SOUND, *POISONS):
            for node in "ab":
                _publish(rig, 70, _sample(job, node, 70, type="CgroupEnd"))
        _aggregate(rig, T + 120)
        return SimpleNamespace(
            usages=rig.events("JobUsage"),
            finished=rig.events("FinishedJob"),
            findings=rig.events("Finding"),
            dead_letters=rig.events("DeadLetter"),
        )


if __name__ == "__main__":
    record(sys.argv[1])
