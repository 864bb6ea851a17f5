"""No change may break an old reader or old data."""

import json

import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from jobtide.bus import catalogue, codec
from jobtide.views.reference import reference
from tests.released import SCHEMAS, at_version, fingerprint
from tests.support import ROOT

RELEASED = json.loads(SCHEMAS.read_text())


def breaks(label, schema):
    """Whether the schema breaks the released version of that label."""
    old = at_version(schema, int(label.partition("/")[2]))
    versions = [field.get("since", 1) for field in schema["fields"]]
    if fingerprint(old) != RELEASED[label]["fingerprint"] or versions != sorted(versions):
        return True
    pair = [avro.schema.parse(json.dumps(each)) for each in (old, schema)]
    results = [ReaderWriterCompatibilityChecker().get_compatibility(*p) for p in (pair, pair[::-1])]
    return any(each.compatibility != SchemaCompatibilityType.compatible for each in results)


@pytest.mark.parametrize("label", RELEASED)
def test_a_released_schema_is_only_appended_to_and_its_events_still_read(label):
    assert not breaks(label, catalogue.schema(label.partition("/")[0]))
    event = json.loads(
        codec.to_json_line(codec.decode(bytes.fromhex(RELEASED[label]["value"]), None))
    )
    assert event.items() >= RELEASED[label]["event"].items()


def test_every_present_version_is_recorded():
    present = {f"{name}/{catalogue.current_version(name)}" for name in catalogue.BASE_IDS}
    assert present <= RELEASED.keys(), "run: python -m tests.released"


NEW = {"name": "unit", "type": "string", "default": "", "since": 50}


@pytest.mark.parametrize(
    ("change", "is_refused"),
    [
        (lambda fields: [*fields, NEW], False),
        (lambda fields: [fields[0] | {"doc": "better words"}, *fields[1:]], False),
        (lambda fields: [NEW, *fields], True),
        (lambda fields: [*fields, NEW | {"since": 1}], True),
        (lambda fields: [*fields, {k: v for k, v in NEW.items() if k != "default"}], True),
        (lambda fields: fields[1:], True),
        (lambda fields: fields[::-1], True),
        (lambda fields: [fields[0] | {"name": "when"}, *fields[1:]], True),
        (
            lambda fields: [
                fields[0] | {"type": {"type": "long", "logicalType": "timestamp-millis"}},
                *fields[1:],
            ],
            True,
        ),
    ],
)
def test_the_check_tells_safe_changes_from_breaking_ones(change, is_refused):
    schema = catalogue.schema("Metric")
    assert breaks("Metric/1", schema | {"fields": change(schema["fields"])}) == is_refused


def test_the_reference_is_that_of_the_schemas():
    page = (ROOT / "docs/events.md").read_text()
    assert page == reference(), "run: jobtide schemas reference > docs/events.md"
