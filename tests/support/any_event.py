"""Well-formed events of every class, with values at, beyond and far beyond their limits."""

import math
from types import NoneType, UnionType
from typing import Annotated, Union, get_args, get_origin

import msgspec
from hypothesis import strategies as st

from jobtide import events
from jobtide.events import catalogue
from jobtide.events.field_types import Range
from tests.support.ads import NOW

EVENT_CLASSES = [getattr(events, name) for name in catalogue.BASE_IDS]

_LONGS = (-(2**63), -64, -1, 0, 1, 2, 2**31, 2**62, 2**63 - 1)
_TIMES = (NOW - 86400, NOW - 60, NOW, NOW + 1, NOW + 60, NOW + 120, NOW + 500, NOW + 86400)
_REALS = (math.nan, math.inf, -math.inf, 5e-324, 1e-9, 0.5, 1e308)
# Some are words that the services know. None names a pool, node, job or poller of the tests.
_TEXTS = ("", "x", "y", "slurm", "htcondor", "collector", "schedd", "a.b\n\x1b[0m", "é" * 4000)
_TEXTS += ("queue.total", "cores", "mean_idle_seconds", "efficiency", "x#1.0#1", "batch", "_other")


def _values(annotation, is_valid, limit=None):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _values(arguments[0], is_valid, arguments[1])
    if origin in (Union, UnionType):
        return st.one_of(_values(each, is_valid) for each in arguments)
    if origin is tuple:
        return st.lists(_values(arguments[0], is_valid), max_size=2).map(tuple)
    if origin is dict:
        return st.dictionaries(*(_values(each, is_valid) for each in arguments), max_size=3)
    if annotation in (int, float):
        numbers = [*_LONGS, *_TIMES, *(_REALS if annotation is float else ())]
        if isinstance(limit, Range):
            numbers += limit
            numbers = [n for n in numbers if limit.least <= n <= limit.most or not is_valid]
        return st.sampled_from(numbers).map(annotation)
    if annotation is str:
        return st.sampled_from(_TEXTS if is_valid else (*_TEXTS, "z" * 300_000))
    if issubclass(annotation, msgspec.Struct):
        return _structs(annotation, is_valid)
    return {NoneType: st.none(), bool: st.booleans(), bytes: st.binary(max_size=8)}[annotation]


def _structs(struct, is_valid):
    fields = msgspec.structs.fields(struct)
    return st.builds(struct, **{each.name: _values(each.type, is_valid) for each in fields})


@st.composite
def _with_one_free_field(draw, event_class):
    event = draw(_structs(event_class, is_valid=True))
    field = draw(st.sampled_from(msgspec.structs.fields(event_class)))
    setattr(event, field.name, draw(_values(field.type, is_valid=False)))
    return event


def any_event(event_class):
    """Most keep every limit, and so reach the stages."""
    return st.one_of(_structs(event_class, is_valid=True), _with_one_free_field(event_class))


def any_record(struct):
    """A source's record, which has no limits."""
    return _structs(struct, is_valid=False)
