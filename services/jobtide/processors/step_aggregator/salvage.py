"""Keeping the sound part of a stored job that cannot be loaded whole.

Release 0.1 saved whatever a node sent: negative and huge numbers as they were, and NaN and infinity
as null. A figure that is out of range becomes unknown, and a node without a usable start is left
out. Its next sample, whose counters are totals, brings it back.
"""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from jobtide.processors.step_aggregator import bounds
from jobtide.processors.step_aggregator.jobs import JobRuns
from jobtide.processors.step_aggregator.steps import StepOnNode
from jobtide.processors.step_aggregator.stored import (
    StoredAllocation,
    StoredRun,
    are_peaks_in_range,
    load_job,
)

S = TypeVar("S", bound=Struct)


class _Parts(Struct):
    """The parts of a stored run that are checked one by one."""

    stays: dict[str, dict[str, Any]]
    earlier_stays: list[dict[str, Any]] = []
    steps: dict[str, dict[str, dict[str, Any]]] = {}
    version: int = 1


def salvage_job(data: bytes) -> JobRuns | None:
    """The job without its unusable figures. None if no node is left, or the format is unknown."""
    try:
        document = msgspec.json.decode(data, type=dict[str, Any])
        parts = msgspec.convert(document, _Parts)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    stays = {
        node: allocation
        for node, fields in parts.stays.items()
        if not bounds.is_name_too_long(node) and (allocation := _sound_allocation(fields))
    }
    if parts.version != 1 or not stays:
        return None
    earlier_stays = list(filter(None, map(_sound_allocation, parts.earlier_stays)))
    earliest_start = min(each.start_epoch for each in (*stays.values(), *earlier_stays))
    run = _sound_part(document, StoredRun, start_epoch=earliest_start)
    if run is None:
        return None
    run.stays, run.earlier_stays = stays, earlier_stays
    run.steps = {
        name: _sound_step(nodes, stays)
        for name, nodes in parts.steps.items()
        if not bounds.is_name_too_long(name)
    }
    try:
        return load_job(run)
    except ValueError:
        return None


def _sound_allocation(fields: dict[str, Any]) -> StoredAllocation | None:
    allocation = _sound_part(fields, StoredAllocation)
    if allocation and not allocation.epoch:
        # Counters without their time would give a wrong efficiency.
        allocation.epoch, allocation.cpu_seconds = allocation.start_epoch, None
    return allocation


def _sound_step(
    nodes: dict[str, dict[str, Any]], stays: dict[str, StoredAllocation]
) -> dict[str, StepOnNode]:
    sound = {}
    for name, fields in nodes.items():
        if name in stays and (node := _sound_part(fields, StepOnNode)):
            if not are_peaks_in_range(node):
                node.peaks, node.sums = {}, {}
            sound[name] = node
    return sound


def _sound_part(fields: dict[str, Any], struct: type[S], **fallbacks: Any) -> S | None:
    """The struct with those fields that keep their limits. None if it lacks a required one."""
    sound = fallbacks
    for each in msgspec.structs.fields(struct):
        try:
            sound[each.name] = msgspec.convert(fields[each.encode_name], each.type)
        except (KeyError, msgspec.ValidationError):
            if each.required and each.name not in sound:
                return None
    return struct(**sound)
