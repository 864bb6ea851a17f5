"""docs/events.md, made from `schemas/`."""

import json
from collections.abc import Iterator
from typing import Any

from jobtide.events import catalogue

_INTRODUCTION = """# Topics and events

Made from `schemas/` by `jobtide schemas reference`. [Consuming](consuming.md) says how to read
them. Topic names start with `topics.prefix`. A type with `?` can be null, which means unknown.
"""
_DAY_MILLISECONDS = 86_400_000


def reference() -> str:
    rows = ["| Topic | Holds | Events | Key | Kept |", "|---|---|---|---|---|"]
    sections: list[str] = []
    for name, topic in catalogue.TOPICS.items():
        if name.startswith("internal."):
            continue
        public = [
            event for event in topic.events if "no contract" not in catalogue.schema(event)["doc"]
        ]
        links = ", ".join(f"[{event}](#{event.lower()})" for event in public)
        days = int(topic.config["retention.ms"]) / _DAY_MILLISECONDS
        kept = f"{days:g} days" if days > 1 else f"{24 * days:g} hours"
        kept += ", compacted" * topic.is_compacted
        rows.append(f"| `{name}` | {topic.doc} | {links} | {topic.key} | {kept} |")
        for event in public:
            schema_id = topic.events[event] + catalogue.current_version(event)
            sections += _sections(catalogue.schema(event), f" Schema id {schema_id}.")
    return "\n".join([_INTRODUCTION, *rows, *dict.fromkeys(sections)]) + "\n"


def _sections(record: dict[str, Any], remark: str = "") -> Iterator[str]:
    rows = [f"| `{f['name']}` | {_type(f['type'])} | {f['doc']} |" for f in record["fields"]]
    head = [f"\n## {record['name']}\n", f"{record['doc']}{remark}\n", "| Field | Type | Meaning |"]
    yield "\n".join([*head, "|---|---|---|", *rows])
    for field in record["fields"]:
        if '"fields"' in json.dumps(field["type"]):
            yield from _sections(field["type"]["items"])


def _type(avro: Any) -> str:
    if isinstance(avro, list):
        return f"{_type(avro[1])}?"
    if isinstance(avro, str):
        return avro
    if avro["type"] == "record":
        return f"[{avro['name']}](#{avro['name'].lower()})"
    return f"{avro['type']} of {_type(avro.get('items') or avro['values'])}"
