"""No change may break an old reader or old data: old and new programs share the topics."""

import io
import json
from functools import reduce

import avro.io
import avro.schema
import fastavro
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from tests.released import current, first_release
from tests.released.schemas import as_json, at_version, filled, fingerprint, recorded
from tests.support import ROOT, jobtide

RELEASED = recorded()

# The release makes a dead letter of an event that it does not know. So a new type of event goes on
# a new topic, or is listed here with the setting that turns its feature on, such as
# {"SlurmJob": "slurm.enabled"}.
SETTING_OF_NEW_EVENT = {
    "RunEnd": "slurm.enabled",
    "SlurmFigures": "slurm.enabled",
    "SlurmJob": "slurm.enabled",
}


def breaks(label, schema):
    """Whether the schema breaks the released version of that label."""
    old = at_version(schema, int(label.partition("/")[2]))
    versions = [field.get("since", 1) for field in schema["fields"]]
    if fingerprint(old) != RELEASED[label]["fingerprint"] or versions != sorted(versions):
        return True
    pair = [avro.schema.parse(json.dumps(each)) for each in (old, schema)]
    results = [ReaderWriterCompatibilityChecker().get_compatibility(*p) for p in (pair, pair[::-1])]
    return any(each.compatibility != SchemaCompatibilityType.compatible for each in results)


def plain_read(value, writer, reader):
    """Read as any Avro library does that is given the writer's schema and its own."""
    schemas = [avro.schema.parse(json.dumps(each)) for each in (writer, reader)]
    buffer = io.BytesIO(value[first_release.PREFIX_BYTES :])
    event = avro.io.DatumReader(*schemas).read(avro.io.BinaryDecoder(buffer))
    assert not buffer.read()
    return {"type": reader["name"], **event}


def released_part(event):
    names = ["type", *(field["name"] for field in first_release.schema(event["type"])["fields"])]
    return {name: event[name] for name in names}


@pytest.mark.parametrize("label", RELEASED)
def test_a_released_schema_is_only_appended_to_and_its_events_still_read(label):
    rule = "append fields only at the end of an event, never to a nested record: see docs/design.md"
    assert not breaks(label, current.schema(label.partition("/")[0])), rule
    event = current.decode(bytes.fromhex(RELEASED[label]["value"]), None)
    assert event.items() >= RELEASED[label]["event"].items()


def test_every_present_version_is_recorded():
    names = [name for topic in current.topics().values() for name in topic["events"]]
    present = {f"{name}/{current.schema_version(name)}" for name in names}
    assert present <= RELEASED.keys(), "run: python -m tests.released"


@pytest.mark.parametrize("name", first_release.BASE_IDS)
def test_the_copy_of_a_released_schema_is_unchanged(name):
    assert fingerprint(first_release.schema(name)) == RELEASED[f"{name}/1"]["fingerprint"]


@pytest.mark.parametrize("name", first_release.BASE_IDS)
def test_the_release_reads_what_is_written_today(name):
    event = filled(current.schema(name))
    _, value, headers = current.encode(as_json(event))
    assert first_release.decode(value, headers) == released_part(event)
    assert first_release.decode(value, None) == released_part(event)
    writer = current.schema(*first_release.name_and_version(value, None))
    assert plain_read(value, writer, first_release.schema(name)) == released_part(event)


@pytest.mark.parametrize("name", first_release.BASE_IDS)
def test_what_the_release_writes_is_read_today(name):
    event = filled(first_release.schema(name))
    value, headers = first_release.encode(event)
    schema = current.schema(name)
    defaults = {f["name"]: f["default"] for f in schema["fields"] if f["name"] not in event}
    assert current.decode(value, headers) == as_json(event) | defaults
    assert current.decode(value, None) == as_json(event) | defaults
    # A schema gives the default of bytes as text.
    for field in schema["fields"]:
        if field["type"] == "bytes" and field["name"] in defaults:
            defaults[field["name"]] = field["default"].encode("latin-1")
    assert plain_read(value, first_release.schema(name), schema) == event | defaults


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
    schema = current.schema("Metric")
    assert breaks("Metric/1", schema | {"fields": change(schema["fields"])}) == is_refused


def is_read_by_the_release(schema):
    event, buffer = filled(schema), io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, event)
    value = bytes(first_release.PREFIX_BYTES) + buffer.getvalue()
    headers = [(first_release.HEADER, f"{schema['name']}/{NEW['since']}".encode())]
    try:
        read = first_release.decode(value, headers)
    except (EOFError, IndexError, ValueError):
        return False
    # It cannot know a task's new field, but should read the others.
    event["tasks"] = [{k: v for k, v in t.items() if k != NEW["name"]} for t in event["tasks"]]
    return read == released_part(event)


@pytest.mark.parametrize("name", ["CgroupSample", "CgroupEnd"])
def test_a_field_appended_to_task_counters_is_refused(name):
    schema = current.schema(name)
    (tasks,) = [field for field in schema["fields"] if field["name"] == "tasks"]
    tasks["type"]["items"]["fields"].append(NEW)
    assert breaks(f"{name}/1", schema)
    assert not is_read_by_the_release(schema)


@pytest.mark.parametrize("name", ["CgroupSample", "CgroupEnd"])
def test_a_field_appended_at_an_events_end_is_accepted(name):
    schema = current.schema(name)
    schema["fields"].append(NEW)
    assert not breaks(f"{name}/1", schema)
    assert is_read_by_the_release(schema)


def unasked_events(topics, setting_of):
    """The new types of event on released topics that a site would get without turning them on."""
    defaults = current.settings({})

    def is_off_by_default(name):
        return name in setting_of and not reduce(
            dict.__getitem__, setting_of[name].split("."), defaults
        )

    return [
        name
        for topic, released in first_release.TOPICS.items()
        for name in topics[topic]["events"]
        if name not in released["events"] and not is_off_by_default(name)
    ]


def test_a_new_type_of_event_is_on_a_released_topic_only_behind_a_setting():
    assert unasked_events(current.topics(), SETTING_OF_NEW_EVENT) == []


@pytest.mark.parametrize(
    ("topic", "setting_of", "is_refused"),
    [
        ("observations", {}, True),
        ("observations", {"Novelty": "nodes.job_events"}, True),
        ("observations", {"Novelty": "legacy"}, False),
        ("novelties", {}, False),
    ],
)
def test_the_check_tells_where_a_new_type_of_event_may_go(topic, setting_of, is_refused):
    topics = first_release.TOPICS | {topic: {"events": {"Novelty": 7009900}}}
    assert bool(unasked_events(topics, setting_of)) == is_refused


def test_the_reference_is_that_of_the_schemas():
    page = (ROOT / "docs/events.md").read_text()
    reference = jobtide("schemas", "reference").stdout
    assert page == reference, "docs/events.md is out of date: run `make generated`"
