"""No event within the limits stops the aggregator, breaks a limit, or touches another job."""

import random

import pytest
from msgspec.structs import replace

from jobtide.events import (
    CgroupEnd,
    CgroupSample,
    CgroupStart,
    Finding,
    JobState,
    JobUsage,
    PollEnd,
    TaskCounters,
)
from jobtide.events import field_types as most
from jobtide.events.limits import violation
from jobtide.processors.step_aggregator.stored import decode_job
from tests.support.ads import NOW
from tests.support.aggregator import Aggregator, Part
from tests.support.nodes import sample

LONGEST = "\U0001f30a" * most.MAX_TEXT_CHARS
# Its lower case is two characters.
GROWS = "İ" * most.MAX_TEXT_CHARS
EPOCHS = [0, 5e-324, 1, NOW - 1e6, NOW, NOW + 1e-4, NOW + 0.006, NOW + 10, NOW + 99, most.MAX_EPOCH]
SECONDS = [None, 0, 5e-324, 10, 10, most.MAX_SECONDS]
BYTES = [None, 0, 1, most.MAX_BYTES]
COUNTS = [None, 0, 1, most.MAX_COUNT]
CHOICES = {
    "scheduler": ["slurm"] * 6 + ["htcondor", ""],
    "site": [None, "", "lab", GROWS],
    "cluster": ["hpc"],
    "node": ["a", "a", "a", "b", "b", "c", "", "\0" * 255, LONGEST],
    "job_id": ["8"] * 8 + ["", "hpc#7"],
    "step": [None] * 6 + ["0", "0", "999999", "", "²", "batch", LONGEST],
    "uid": COUNTS,
    "user": [None, "", "\x1b[2J"],
    "start_epoch": EPOCHS,
    "created_epoch": EPOCHS,
    "epoch": EPOCHS,
    "interval_seconds": SECONDS,
    "cpu_seconds": SECONDS,
    "rss_bytes": BYTES,
    "memory_limit_bytes": BYTES,
    "virtual_bytes": [None, 0, most.MAX_TOTAL_BYTES],
    "major_faults": COUNTS,
    "oom_kills": COUNTS,
    "cores": [None, 0, 1, most.MAX_CORES],
    "cpus": [None, (), (0, 0, most.MAX_CORES)],
    "gpu_count": [None, 0, most.MAX_GPUS],
    "populated": [None, True, False],
    "task": [0, most.MAX_COUNT],
}


def made_up(kind, chance, choices):
    fields = {
        name: chance.choice(choices[name]) for name in kind.__struct_fields__ if name in choices
    }
    if "tasks" in kind.__struct_fields__:
        tasks = range(chance.choice([0, 1, 3]))
        fields["tasks"] = tuple(made_up(TaskCounters, chance, choices) for _ in tasks)
    return kind(**fields)


def beside_an_ordinary_job(seed, nonsense_per_event):
    """The aggregator, and what it said of the ordinary job."""
    chance, aggregator = random.Random(seed), Aggregator(forget_seconds=60, stale_seconds=1)
    # With few starts, many events meet in one allocation.
    choices = CHOICES | {"start_epoch": chance.sample(EPOCHS, chance.choice([1, 2, 10]))}
    for event in Part("7", "a", 5, 305).events():
        aggregator.send(event)
        for _ in range(nonsense_per_event):
            nonsense = made_up(
                chance.choice([CgroupStart, CgroupSample, CgroupEnd]), chance, choices
            )
            assert violation(nonsense) is None
            aggregator.send(nonsense, at=0)
        if nonsense_per_event and chance.random() < 0.2:
            aggregator.restart()
            assert aggregator.stage.states_set_aside == 0
    aggregator.wait_until(600)
    about_job = [
        replace(each, poll_id="") if isinstance(each, JobUsage) else each
        for each in aggregator.output
        if not isinstance(each, PollEnd) and each.job_id == "7"
    ]
    return aggregator, about_job


@pytest.mark.parametrize("seed", range(60))
def test_nonsense_changes_nothing_of_another_job_and_its_state_opens(seed):
    aggregator, about_job = beside_an_ordinary_job(seed, nonsense_per_event=1 + seed % 10)
    assert about_job == beside_an_ordinary_job(seed, nonsense_per_event=0)[1]
    assert about_job[-1].cpu_seconds == 300
    for saved in aggregator.states.values():
        assert saved.is_tombstone() or decode_job(saved.state).runs


def test_the_largest_job_with_the_longest_texts_fits_its_messages():
    aggregator = Aggregator(forget_seconds=60)
    texts = dict.fromkeys(("site", "cluster", "job_id", "user"), LONGEST)
    largest = {"rss_bytes": most.MAX_BYTES, "memory_limit_bytes": most.MAX_BYTES}
    for number in range(5000):
        event = sample(1, most.MAX_SECONDS, node=f"{number:060}", cores=most.MAX_CORES, **largest)
        aggregator.send(replace(event, **texts))
    aggregator.wait_until(60)
    (usage,) = aggregator.sent(JobUsage)
    assert len(usage.silent_nodes) == len(usage.nodes) > 4096
    # The sum is more than the field may hold.
    assert usage.memory_limit_bytes is None


@pytest.mark.parametrize(
    "state", [b"", b"\xff", b"[]", b"{}", b'{"stays":{"a":{}}}', b"[" * 100_000, b'{"version":2}']
)
def test_a_state_that_is_no_job_is_set_aside_and_removed(state):
    aggregator = Aggregator([JobState(job_key="hpc#7", state=state)])
    aggregator.wait_until(0)
    assert [each.kind for each in aggregator.sent(Finding)] == ["state_set_aside"]
    assert aggregator.states["hpc#7"].is_tombstone()
