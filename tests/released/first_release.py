"""How release 0.1.0 writes and reads messages, for as long as a site may run it. Never change it.

Events are dictionaries, with their name under `type`.
"""

import io
import json
import tomllib
from functools import cache
from pathlib import Path

import fastavro

FOLDER = Path(__file__).with_name("avro-0.1.0")
TOPICS = tomllib.loads((FOLDER / "catalogue.toml").read_text())
BASE_IDS = {event: base for topic in TOPICS.values() for event, base in topic["events"].items()}
TOPIC_OF = {event: name for name, topic in TOPICS.items() for event in topic["events"]}
HEADER = "jobtide.schema"
PREFIX_BYTES = 5


def schema(name):
    return json.loads((FOLDER / f"{name}.avsc").read_text())


@cache
def _parsed(name):
    return fastavro.parse_schema(schema(name))


def encode(event):
    """The message's value and headers."""
    name = event["type"]
    buffer = io.BytesIO()
    buffer.write(b"\0" + (BASE_IDS[name] + 1).to_bytes(4))
    fastavro.schemaless_writer(buffer, _parsed(name), event)
    return buffer.getvalue(), [(HEADER, f"{name}/1".encode())]


def name_and_version(value, headers):
    """By the header, else by the schema id. The name is None for an id that it does not know."""
    if label := dict(headers or ()).get(HEADER):
        name, _, version = label.decode().partition("/")
        return name, int(version)
    schema_id = int.from_bytes(value[1:PREFIX_BYTES])
    names = {base: name for name, base in BASE_IDS.items()}
    return names.get(schema_id - schema_id % 100), schema_id % 100


def decode(value, headers):
    """Of a newer event it reads the fields that it knows, and leaves the bytes after them."""
    assert value[0] == 0
    name, version = name_and_version(value, headers)
    assert version < 100
    buffer = io.BytesIO(value[PREFIX_BYTES:])
    event = fastavro.schemaless_reader(buffer, _parsed(name), None)
    assert version > 1 or not buffer.read(), f"bytes follow the {name}"
    return {"type": name, **event}
