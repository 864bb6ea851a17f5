"""From an ad's attributes, however spelt and typed, to a small typed record."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec
import msgspec.inspect
from msgspec import Meta, Struct, field

from jobtide.sources.condor.expressions import evaluate, expression_in, may_hold_expression

MAX_TEXT_CHARS = 4096
# Far above any real value, and low enough that MiB in bytes still fit an Avro long.
MAX_NUMBER = 10**12

Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)] | None
Whole = Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)] | None
Real = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)] | None
Flag = bool | None

# Unwanted attributes that `read_array` leaves in each ad. More would cost too much memory.
_MAX_CARRIED = 8
# No attribute can have this name.
_UNREADABLE = " unreadable"


def attribute(name: str) -> Any:
    return field(default=None, name=name)


class Ad(Struct, kw_only=True, gc=False):
    """Subclasses list the attributes they need. One that is absent or undefined is None."""

    # In lower case.
    my_types: ClassVar[tuple[str, ...]] = ()
    # An ad without MyType is of this kind if it has one of these.
    identifying_attributes: ClassVar[tuple[str, ...]] = ()

    my_type: Text = attribute("MyType")
    # Attributes that were there, but held no usable value. They are None too.
    unreadable: tuple[str, ...] = field(default=(), name=_UNREADABLE)

    def is_of_its_kind(self) -> bool:
        if self.my_type:
            return self.my_type.lower() in self.my_types
        return any(getattr(self, name) is not None for name in self.identifying_attributes)


A = TypeVar("A", bound=Ad)


def pack(ads: Iterable[A], shape: type[A]) -> bytes:
    """For another process, which calls `unpack`. Several times faster than pickle."""
    # Without the fields that `read_array` carries, which come last.
    width = len(shape.__struct_fields__)
    return msgspec.msgpack.encode([msgspec.structs.astuple(ad)[:width] for ad in ads])


def unpack(packed: bytes, shape: type[A]) -> list[A]:
    ads: list[A] = _row_decoder(shape).decode(packed)
    return ads


class AdReader(Generic[A]):
    def __init__(self, shape: type[A], aliases: Mapping[str, str] | None = None) -> None:
        """`aliases` gives the name that a site uses for an attribute of the shape."""
        self.shape = shape
        self._types = {
            each.encode_name: _plain_type(each.type)
            for each in msgspec.structs.fields(shape)
            if each.encode_name != _UNREADABLE
        }
        theirs = {name: (aliases or {}).get(name, name) for name in self._types}
        self.projection = list(dict.fromkeys(theirs.values()))
        self._texts = [name for name, kind in self._types.items() if kind is str]
        self._by_lower = {name.lower(): name for name in self.projection}
        self._aliases = {
            ours: self._by_lower[name.lower()] for ours, name in theirs.items() if name != ours
        }
        # Names met so far that need no respelling.
        self._plain = set(self._by_lower.values())

    def spelling(self, name: str) -> str | None:
        """The projection's spelling of a name; None if it is not wanted."""
        return self._by_lower.get(name.lower())

    def read(self, attributes: Mapping[str, Any], may_hold_expressions: bool = True) -> A:
        """Values are as in `condor_q -json`. Never raises."""
        if not self._plain.issuperset(attributes):
            attributes = self._respelt(attributes)
        if self._aliases:
            attributes = {**attributes, **{k: attributes.get(v) for k, v in self._aliases.items()}}
        if not (may_hold_expressions and any(map(expression_in, map(attributes.get, self._texts)))):
            try:
                return msgspec.convert(attributes, self.shape)
            except msgspec.ValidationError:
                pass
        return self._read_each(attributes)

    def read_array(self, text: str) -> list[A] | None:
        """A JSON array of ads in one call. None unless `read` has met all their names, and they
        need none of its care."""
        unwanted = self._plain.difference(self.projection)
        if self._aliases or len(unwanted) > _MAX_CARRIED or may_hold_expression(text):
            return None
        try:
            ads: list[A] = _strict_decoder(self.shape, frozenset(unwanted)).decode(text)
        except (msgspec.DecodeError, RecursionError):
            return None
        return ads

    def _respelt(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        respelt = {}
        for name, value in attributes.items():
            if spelling := self.spelling(name):
                respelt[spelling] = value
            elif name != _UNREADABLE and len(self._plain) < 100_000:
                self._plain.add(name)
        return respelt

    def _read_each(self, attributes: Mapping[str, Any]) -> A:
        values: dict[str, Any] = {_UNREADABLE: []}
        for name, kind in self._types.items():
            if (value := attributes.get(name)) is not None:
                if expression := expression_in(value):
                    value = evaluate(expression, attributes)
                values[name] = _coerce(value, kind)
                if values[name] is None:
                    values[_UNREADABLE].append(name)
        return msgspec.convert(values, self.shape)


@lru_cache(maxsize=32)
def _strict_decoder(shape: type[Ad], unwanted: frozenset[str]) -> msgspec.json.Decoder[Any]:
    """It refuses a name that it does not know, which could be a wanted one in another case."""
    carried = [(f"carried_{number}", Any, attribute(name)) for number, name in enumerate(unwanted)]
    strict = msgspec.defstruct(
        shape.__name__, carried, bases=(shape,), kw_only=True, forbid_unknown_fields=True
    )
    return msgspec.json.Decoder(list[strict])  # type: ignore[valid-type]


@lru_cache(maxsize=32)
def _row_decoder(shape: type[Ad]) -> msgspec.msgpack.Decoder[Any]:
    row = msgspec.defstruct(shape.__name__, [], bases=(shape,), array_like=True)
    return msgspec.msgpack.Decoder(list[row])  # type: ignore[valid-type]


def _plain_type(annotation: object) -> type:
    info = msgspec.inspect.type_info(annotation)
    assert isinstance(info, msgspec.inspect.UnionType)
    kinds = {"StrType": str, "IntType": int, "FloatType": float, "BoolType": bool}
    return kinds[type(info.types[0]).__name__]


def _coerce(value: object, kind: type) -> object:
    if kind is str:
        if isinstance(value, str) and len(value) <= MAX_TEXT_CHARS:
            return value
    elif kind is bool:
        if isinstance(value, int | float):
            return bool(value)
    elif isinstance(value, int | float | str):
        with contextlib.suppress(ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number) and abs(number) <= MAX_NUMBER:
                return kind(number)
    return None
