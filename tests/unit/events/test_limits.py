import math
from typing import get_args

import msgspec
import pytest
from msgspec.structs import replace

from jobtide.events import CgroupSample, DeadLetter, JobUsage, TaskCounters, codec
from jobtide.events.limits import limits_of, violation
from tests.support.any_event import EVENT_CLASSES
from tests.support.nodes import sample
from tests.unit.events.test_codec import EXAMPLES


def plain_types(annotation):
    """Each type in an annotation, with whether a limit is attached to it."""
    if hasattr(annotation, "__metadata__"):
        yield annotation.__origin__, True
        for each in get_args(annotation.__origin__):
            yield from plain_types(each)
    elif isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        for field in msgspec.structs.fields(annotation):
            yield from plain_types(field.type)
    else:
        yield getattr(annotation, "__origin__", annotation), False
        for each in get_args(annotation):
            yield from plain_types(each)


@pytest.mark.parametrize("event_class", [each for each in EVENT_CLASSES if each is not DeadLetter])
def test_every_number_string_and_list_has_a_limit(event_class):
    unlimited = {kind for kind, has_limit in plain_types(event_class) if not has_limit}
    assert unlimited.isdisjoint({int, float, str, tuple, dict})
    assert violation(EXAMPLES[event_class.__name__]) is None


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"start_epoch": math.nan}, "start_epoch is nan"),
        ({"cpu_seconds": math.inf}, "cpu_seconds is inf"),
        ({"rss_bytes": 2**62}, f"rss_bytes is {2**62}"),
        ({"cores": -64}, "cores is -64"),
        ({"node": "n" * 900_000}, "node; expected str of length <= 16384"),
        ({"tasks": (TaskCounters(task=0, cpu_seconds=math.nan),)}, "tasks[0].cpu_seconds"),
    ],
)
def test_a_violation_names_the_field_and_the_event_still_decodes(fields, reason):
    event = codec.decode(*codec.encode(replace(sample(0, 1), **fields)))
    assert f"a CgroupSample breaks a limit: {reason}" in violation(event)
    assert len(violation(event)) < 200
    assert violation(event).endswith(f"job_id {event.job_id!r}")
    assert isinstance(msgspec.convert(msgspec.to_builtins(event), CgroupSample), CgroupSample)


def test_the_largest_real_node_and_implausible_usage_are_within_the_limits():
    tasks = [(rank, 3e7, 64 << 30) for rank in range(8192)]
    assert violation(sample(0, 1e12, tasks, cores=8192, rss_bytes=64 << 40, gpu_count=448)) is None


def test_a_job_usage_needs_one_figure_for_each_node():
    assert "each node" in violation(replace(EXAMPLES[JobUsage.__name__], node_cores=(1, 2, 3, 4)))


def test_a_lists_limit_comes_before_its_items():
    (field,) = (each for each in msgspec.structs.fields(JobUsage) if each.name == "node_cores")
    assert list(limits_of(field.type)) == [(100_000,), (0, 10**6)]
