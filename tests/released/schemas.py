"""The record of schema versions, and events with every field filled in."""

import base64
import hashlib
import itertools
import json
from pathlib import Path

from tests.released import current

RECORD = Path(__file__).with_name("schemas.json")
_ENTRIES = 3


def recorded():
    return json.loads(RECORD.read_text())


def recorded_names():
    return {label.partition("/")[0] for label in recorded()}


def record():
    """Add the present version of each schema, with an event of it, unless it is recorded."""
    versions = recorded()
    for event in map(json.loads, current.EXAMPLES.read_text().splitlines()):
        name = event["type"]
        _, value, _ = current.encode(event)
        entry = {
            "fingerprint": fingerprint(current.schema(name)),
            "value": value.hex(),
            "event": event,
        }
        versions.setdefault(f"{name}/{current.schema_version(name)}", entry)
    rows = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in sorted(versions.items()))
    RECORD.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def _without_docs(node):
    if isinstance(node, dict):
        return {key: _without_docs(value) for key, value in node.items() if key != "doc"}
    return [_without_docs(each) for each in node] if isinstance(node, list) else node


def at_version(schema, version):
    return schema | {"fields": [f for f in schema["fields"] if f.get("since", 1) <= version]}


def fingerprint(schema):
    text = json.dumps(_without_docs(schema), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def example(name):
    """The event's latest recorded example."""
    return max(
        (int(label.partition("/")[2]), entry["event"])
        for label, entry in recorded().items()
        if label.startswith(f"{name}/")
    )[1]


def filled(schema):
    """An event with no null, several entries in each array and map, and no number twice.

    It keeps the words of its example, since a class may take only certain ones.
    """
    numbers = itertools.count(1001)
    named = {}

    def value(kind, known=None):
        match kind:
            case ["null", other]:
                return value(other, known)
            case {"type": "record", "fields": fields}:
                named[kind["name"]] = kind
                return {f["name"]: value(f["type"], (known or {}).get(f["name"])) for f in fields}
            case {"type": "array", "items": items}:
                return [value(items, known[0] if known else None) for _ in range(_ENTRIES)]
            case {"type": "map", "values": values}:
                return {value("string"): value(values) for _ in range(_ENTRIES)}
            case {"type": "enum", "symbols": symbols}:
                return symbols[-1]
            case "string":
                return known or f"text{next(numbers)}"
            case "bytes":
                return b"\xff%d" % next(numbers)
            case "long" | "int":
                return next(numbers)
            case "double" | "float":
                return next(numbers) + 0.5
            case "boolean":
                return True
        return value(named[kind.rpartition(".")[2]], known)

    return {"type": schema["name"], **value(schema, example(schema["name"]))}


def as_json(event):
    """The event as in its JSON line, where bytes are in base64."""
    return json.loads(json.dumps(event, default=lambda raw: base64.b64encode(raw).decode()))
