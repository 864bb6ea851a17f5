"""Events as bytes: Avro behind Confluent's five-byte prefix, and as JSON lines."""

import io
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader, schemaless_writer

from jobtide import events
from jobtide.events import Event, catalogue

SCHEMA_HEADER = "jobtide.schema"

PREFIX_BYTES = 5
_NAME_OF_BASE_ID = {base: name for name, base in catalogue.BASE_IDS.items()}


class UndecodableError(ValueError):
    pass


def prefix(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4)


@cache
def _writer(name: str) -> tuple[Any, bytes, list[tuple[str, Any]]]:
    version = catalogue.current_version(name)
    headers = [(SCHEMA_HEADER, f"{name}/{version}".encode())]
    return parse_schema(catalogue.schema(name)), prefix(catalogue.BASE_IDS[name] + version), headers


def headers_of(value: bytes) -> list[tuple[str, Any]]:
    """The headers that go with a value that `encode` made, in this release or an earlier one."""
    return [(SCHEMA_HEADER, _label(value))]


def _label(value: bytes) -> bytes:
    name, version = built_in_schema(value)
    return f"{name}/{version}".encode()


def built_in_schema(value: bytes) -> tuple[str, int]:
    schema_id = int.from_bytes(value[1:PREFIX_BYTES])
    version = schema_id % 100
    if schema_id - version not in _NAME_OF_BASE_ID:
        raise UndecodableError(f"no {SCHEMA_HEADER} header, and schema id {schema_id} is unknown")
    return _NAME_OF_BASE_ID[schema_id - version], version


def encode(event: Event) -> tuple[bytes, list[tuple[str, Any]]]:
    """The message's value and headers."""
    schema, start, headers = _writer(type(event).__name__)
    buffer = io.BytesIO()
    buffer.write(start)
    record = msgspec.to_builtins(event, builtin_types=(bytes,))
    schemaless_writer(buffer, schema, record, disable_tuple_notation=True)
    return buffer.getvalue(), headers


@lru_cache(maxsize=256)
def _reader(label: bytes) -> Callable[[bytes], Event]:
    name, _, number = label.decode(errors="replace").partition("/")
    if name not in catalogue.BASE_IDS or not number.isdecimal() or len(number) > 2:
        raise UndecodableError(f"unknown schema {label[:100]!r}")
    # Since fields are only appended, an older event is a prefix of ours and the class fills in
    # the defaults; of a newer one we read what we know and leave the rest.
    schema = parse_schema(catalogue.schema(name, int(number)))
    is_newer = int(number) > catalogue.current_version(name)
    kind: type[Event] = getattr(events, name)

    def read(value: bytes) -> Event:
        buffer = io.BytesIO(value)
        buffer.seek(PREFIX_BYTES)
        try:
            event = msgspec.convert(schemaless_reader(buffer, schema, None), kind)
        except Exception as error:  # fastavro raises whatever the damage leads to
            raise UndecodableError(f"not a whole {name}: {error!r}") from None
        if buffer.tell() != len(value) and not is_newer:
            raise UndecodableError(f"{len(value) - buffer.tell()} bytes follow the {name}")
        return event

    return read


def decode(value: bytes | None, headers: Any) -> Event:
    """Raises UndecodableError."""
    if not value or value[0] != 0 or len(value) < PREFIX_BYTES:
        raise UndecodableError("no Avro prefix (a zero byte and a schema id)")
    for header, label in headers or ():
        if header == SCHEMA_HEADER and label:
            return _reader(label)(value)
    # Some mirrors and proxies drop headers.
    return _reader(_label(value))(value)


def to_json_line(event: Event) -> bytes:
    fields = {"type": type(event).__name__, **msgspec.structs.asdict(event)}
    return msgspec.json.encode(fields) + b"\n"


def from_json_line(line: bytes | str) -> Event:
    """Raises UndecodableError."""
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if str(fields.get("type")) not in catalogue.BASE_IDS:
            raise UndecodableError("its `type` names no event")
        event: Event = msgspec.convert(fields, getattr(events, fields["type"]))
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise UndecodableError(str(error)) from None
    return event
