"""Generating docs/events.md from the topic catalogue and the Avro schemas."""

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
    """The page as Markdown: a table of the public topics, then a section for each record."""
    rows = ["| Topic | Holds | Events | Key | Kept |", "|---|---|---|---|---|"]
    sections: list[str] = []
    for name, topic in catalogue.TOPICS.items():
        if name.startswith("internal."):
            continue
        public = [event for event in topic.events if _is_public(event)]
        links = ", ".join(f"[{event}](#{event.lower()})" for event in public)
        rows.append(f"| `{name}` | {topic.doc} | {links} | {topic.key} | {_retention(topic)} |")
        for event in public:
            schema_id = topic.events[event] + catalogue.current_version(event)
            sections += _sections(catalogue.schema(event), f" Schema id {schema_id}.")
    # A record that is nested in several events gets one section.
    return "\n".join([_INTRODUCTION, *rows, *dict.fromkeys(sections)]) + "\n"


def _is_public(event: str) -> bool:
    return "no contract" not in catalogue.schema(event)["doc"]


def _retention(topic: catalogue.Topic) -> str:
    days = int(topic.config["retention.ms"]) / _DAY_MILLISECONDS
    text = f"{days:g} days" if days > 1 else f"{24 * days:g} hours"
    if topic.is_compacted:
        text += ", compacted"
    return text


def _sections(record: dict[str, Any], remark: str = "") -> Iterator[str]:
    """The section of an Avro record's schema, then those of the records nested in it."""
    rows = [
        f"| `{field['name']}` | {_type_name(field['type'])} | {field['doc']} |"
        for field in record["fields"]
    ]
    head = [f"\n## {record['name']}\n", f"{record['doc']}{remark}\n", "| Field | Type | Meaning |"]
    yield "\n".join([*head, "|---|---|---|", *rows])
    for field in record["fields"]:
        holds_records = '"fields"' in json.dumps(field["type"])
        if holds_records:
            yield from _sections(field["type"]["items"])


def _type_name(avro: Any) -> str:
    """An Avro type in words. A union is always of null and one other type."""
    if isinstance(avro, list):
        return f"{_type_name(avro[1])}?"
    if isinstance(avro, str):
        return avro
    if avro["type"] == "record":
        return f"[{avro['name']}](#{avro['name'].lower()})"
    return f"{avro['type']} of {_type_name(avro.get('items') or avro['values'])}"
