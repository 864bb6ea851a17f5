"""What releases have stored. Entries are only ever added."""

import hashlib
import json
from pathlib import Path

SCHEMAS = Path(__file__).with_name("schemas.json")


def _without_docs(node):
    if isinstance(node, dict):
        return {key: _without_docs(value) for key, value in node.items() if key != "doc"}
    return [_without_docs(each) for each in node] if isinstance(node, list) else node


def at_version(schema, version):
    return schema | {"fields": [f for f in schema["fields"] if f.get("since", 1) <= version]}


def fingerprint(schema):
    return hashlib.sha256(json.dumps(_without_docs(schema), sort_keys=True).encode()).hexdigest()[
        :16
    ]
