"""The faults that are only messages: copies, damaged ones, and well-formed nonsense."""

import math
import time
from functools import partial
from itertools import count

from msgspec.structs import replace

from jobtide.events import (
    CgroupEnd,
    CgroupSample,
    Figures,
    Job,
    JobStatus,
    JobUsage,
    Metric,
    PartialSums,
    PollEnd,
    Slot,
    codec,
)
from tests.faults.tap import CONSUMED
from tests.support import eventually

_DAMAGES = (
    lambda value: value[: len(value) // 2],
    lambda value: value + b"more",
    lambda value: b"\xff" + value,
    lambda value: None,
)
_NOT_FINITE = (math.nan, math.inf, -math.inf)
_HUGE = 1 << 62
_ABSURD_CYCLES = (_HUGE, -3)
_ABSURD_COUNTS = (2**31 - 1, -1)
_LONG_ID = "x" * 900_000
_DAY = 86400
# Gives each message from the future a cycle of its own.
_days = count(1)


def send_late(tap, random):
    """Stretches from anywhere in the past of each topic."""
    for topic in (*CONSUMED, "history"):
        past = tap.past[topic]
        start = random.randrange(len(past) or 1)
        tap.send(past[start : start + random.randint(1, 500 if topic == "observations" else 20)])


def send_doubled(tap, random):
    for topic in (*CONSUMED, "history"):
        tap.send(list(tap.latest[topic].copy())[-random.randint(1, 200) :])


def send_corrupt(tap, random):
    for topic in CONSUMED:
        message = tap.latest[topic][-1]
        damaged = message._replace(value=random.choice(_DAMAGES)(message.value))
        tap.send_bad(damaged, "a damaged message")


def _send_changed(tap, event_class, change, cycle=None):
    """The latest real event, changed, so that it would spoil a real job, poll or series."""
    message, event = eventually(lambda: tap.examples.get(event_class), 180)
    changes = change(event)
    value, headers = codec.encode(replace(event, **changes))
    what = f"a {event_class.__name__} with {changes!r:.120}"
    # Only the first partition reports a poll's end that comes alone.
    partition = 0 if event_class is PollEnd else message.partition
    tap.send_bad(message._replace(partition=partition, value=value, headers=headers), what, cycle)


def _send_field(tap, random, event_class, **choices):
    """One of the fields gets one of its values."""
    name = random.choice(sorted(choices))
    value = random.choice(choices[name])
    _send_changed(tap, event_class, lambda event: {name: value})


def _send_ahead(tap, random, event_class, **fields):
    cycle = int(time.time()) // _DAY * _DAY + (1 + next(_days)) * _DAY
    _send_changed(tap, event_class, lambda event: {"cycle": cycle, **fields}, cycle)


def _send_sums(tap, random):
    value = random.choice(_NOT_FINITE)

    def change(event):
        groups = [replace(g, totals=dict.fromkeys(g.totals, value)) for g in event.groups]
        return {"groups": tuple(groups)} if groups else {"chunks": -1}

    _send_changed(tap, PartialSums, change)


def _field(event_class, **choices):
    return partial(_send_field, event_class=event_class, **choices)


def _ahead(event_class, **fields):
    return partial(_send_ahead, event_class=event_class, **fields)


# Each takes the tap and a Random.
MESSAGES = {
    "send late messages": send_late,
    "send doubled messages": send_doubled,
    "send corrupt messages": send_corrupt,
    "send a sample with no finite time": _field(
        CgroupSample, start_epoch=_NOT_FINITE, epoch=_NOT_FINITE, interval_seconds=_NOT_FINITE
    ),
    "send a sample with no finite CPU time": _field(CgroupSample, cpu_seconds=_NOT_FINITE),
    "send a sample of 2^62 bytes": _field(
        CgroupSample, rss_bytes=[_HUGE], memory_limit_bytes=[_HUGE]
    ),
    "send a sample with negative cores": _field(CgroupSample, cores=[-64], gpu_count=[-5]),
    "send an absurd end of a job": _field(
        CgroupEnd, cpu_seconds=_NOT_FINITE, epoch=_NOT_FINITE, cores=[-64], rss_bytes=[_HUGE]
    ),
    "send an absurd slot": _field(
        Slot, gpus=[-5], used_cores=_NOT_FINITE, memory_bytes=[_HUGE], cycle=_ABSURD_CYCLES
    ),
    "send an absurd job": _field(
        Job, user_cpu_seconds=_NOT_FINITE, rss_bytes=[_HUGE], cycle=_ABSURD_CYCLES
    ),
    "send an absurd usage": _field(
        JobUsage, used_cores=_NOT_FINITE, node_cores=[(-64,)], nodes=[()], start_epoch=_NOT_FINITE
    ),
    "send absurd figures": _field(Figures, values=[{"idle": each} for each in _NOT_FINITE]),
    "send an absurd end of a poll": _field(
        PollEnd, partitions=_ABSURD_COUNTS, cycle=_ABSURD_CYCLES
    ),
    "send the end of a poll days ahead": _ahead(PollEnd),
    "send sums that are not finite": _send_sums,
    "send sums with absurd counts": _field(
        PartialSums, partitions=_ABSURD_COUNTS, partition=_ABSURD_COUNTS, cycle=_ABSURD_CYCLES
    ),
    "send whole sums days ahead": _ahead(PartialSums, partition=0, partitions=1, chunk=0, chunks=1),
    "send an absurd metric": _field(
        Metric, value=_NOT_FINITE, cycle=_ABSURD_CYCLES, cycle_points=[-1]
    ),
    "send a metric days ahead": _ahead(Metric, cycle_points=1),
    "send a lifecycle id of 900 kB": _field(
        JobStatus, id=[_LONG_ID], task_id=[_LONG_ID], job_id=[_LONG_ID]
    ),
    "send an absurd job status": _field(JobStatus, epoch=_NOT_FINITE, sequence=[_HUGE, -1]),
}
