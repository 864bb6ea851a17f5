"""Events as bytes: Avro behind Confluent's five-byte prefix, and as JSON lines."""

import io
import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from msgspec.structs import asdict

from jobtide import events
from jobtide.events import Event, catalogue
from jobtide.runtime.escapes import escaped_json

SCHEMA_HEADER = "jobtide.schema"

PREFIX_BYTES = 5
_NAME_OF_BASE_ID = {base: name for name, base in catalogue.BASE_IDS.items()}


class UndecodableError(ValueError):
    """A message or JSON line that is not a valid jobtide event."""


class _Writer(msgspec.Struct, frozen=True):
    """What encoding needs for one type of event, computed once."""

    schema: Any
    prefix: bytes
    headers: list[tuple[str, Any]]
    # Makes the record that fastavro takes.
    to_record: Callable[[Any], Any]


def prefix(schema_id: int) -> bytes:
    """The start of a value in Confluent's wire format: a zero byte and the schema id."""
    return b"\0" + schema_id.to_bytes(4)


def _interned(schema: Any) -> Any:
    """The schema with its strings interned, which saves fastavro a tenth of its time to write."""
    if isinstance(schema, dict):
        return {sys.intern(key): _interned(value) for key, value in schema.items()}
    if isinstance(schema, list):
        return [_interned(each) for each in schema]
    return sys.intern(schema) if isinstance(schema, str) else schema


@cache
def _writer(name: str) -> _Writer:
    version = catalogue.current_version(name)
    schema = catalogue.schema(name)
    is_flat = b'"record"' not in msgspec.json.encode(schema["fields"])
    return _Writer(
        to_record=asdict if is_flat else partial(msgspec.to_builtins, builtin_types=(bytes,)),
        schema=_interned(parse_schema(schema)),
        prefix=prefix(catalogue.BASE_IDS[name] + version),
        headers=[(SCHEMA_HEADER, f"{name}/{version}".encode())],
    )


def headers_of(value: bytes) -> list[tuple[str, Any]]:
    """The headers that go with a value that `encode` made, in this release or an earlier one."""
    return [(SCHEMA_HEADER, _schema_label(value))]


def _schema_label(value: bytes) -> bytes:
    """NAME/VERSION, as in the schema header, from the value's prefix."""
    name, version = built_in_schema(value)
    return f"{name}/{version}".encode()


def built_in_schema(value: bytes) -> tuple[str, int]:
    """The event's name and version, from the schema id in the prefix. Raises UndecodableError."""
    schema_id = int.from_bytes(value[1:PREFIX_BYTES])
    version = schema_id % 100
    if schema_id - version not in _NAME_OF_BASE_ID:
        raise UndecodableError(f"no {SCHEMA_HEADER} header, and schema id {schema_id} is unknown")
    return _NAME_OF_BASE_ID[schema_id - version], version


def encode(event: Event) -> tuple[bytes, list[tuple[str, Any]]]:
    """The value and the headers of the event's Kafka message."""
    writer = _writer(type(event).__name__)
    buffer = io.BytesIO()
    buffer.write(writer.prefix)
    schemaless_writer(buffer, writer.schema, writer.to_record(event), disable_tuple_notation=True)
    return buffer.getvalue(), writer.headers


@lru_cache(maxsize=256)
def _reader(label: bytes) -> Callable[[bytes], Event]:
    """The function that decodes values of the schema NAME/VERSION. Raises UndecodableError."""
    name, _, number = label.decode(errors="replace").partition("/")
    if name not in catalogue.BASE_IDS or not number.isdecimal() or len(number) > 2:
        raise UndecodableError(f"unknown schema {label[:100]!r}")
    # Fields are only ever appended. So the class fills in the defaults of an older event, and the
    # unknown fields at the end of a newer one are left unread.
    schema = _interned(parse_schema(catalogue.schema(name, int(number))))
    is_newer = int(number) > catalogue.current_version(name)
    event_class: type[Event] = getattr(events, name)

    def read(value: bytes) -> Event:
        buffer = io.BytesIO(value)
        buffer.seek(PREFIX_BYTES)
        try:
            event = msgspec.convert(schemaless_reader(buffer, schema, None), event_class)
        except Exception as error:  # fastavro raises whatever the damage leads to
            raise UndecodableError(f"not a whole {name}: {error!r}") from None
        if buffer.tell() != len(value) and not is_newer:
            raise UndecodableError(f"{len(value) - buffer.tell()} bytes follow the {name}")
        return event

    return read


def decode(value: bytes | None, headers: Any) -> Event:
    """The event in a Kafka message. Raises UndecodableError."""
    if not value or value[0] != 0 or len(value) < PREFIX_BYTES:
        raise UndecodableError("no Avro prefix (a zero byte and a schema id)")
    for header, label in headers or ():
        if header == SCHEMA_HEADER and label:
            return _reader(label)(value)
    # Some mirrors and proxies drop headers.
    return _reader(_schema_label(value))(value)


def to_json_line(event: Event) -> bytes:
    """The event as one line of JSON, with its class's name under `type`."""
    fields = {"type": type(event).__name__, **asdict(event)}
    return escaped_json(msgspec.json.encode(fields)) + b"\n"


def from_json_line(line: bytes | str) -> Event:
    """The event in a line that `to_json_line` wrote. Raises UndecodableError."""
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if str(fields.get("type")) not in catalogue.BASE_IDS:
            raise UndecodableError("its `type` names no event")
        event: Event = msgspec.convert(fields, getattr(events, fields["type"]))
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise UndecodableError(str(error)) from None
    return event
