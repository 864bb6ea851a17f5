import io

import fastavro
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide import events
from jobtide.events import Finding, catalogue, codec

LINES = (catalogue.FOLDER / "examples.jsonl").read_bytes().splitlines(keepends=True)
EXAMPLES = {type(event).__name__: event for event in map(codec.from_json_line, LINES)}


@pytest.mark.parametrize("name", catalogue.BASE_IDS)
def test_each_event_has_a_schema_a_class_and_an_example_that_agree(name):
    fields = catalogue.schema(name)["fields"]
    of_class = msgspec.structs.fields(getattr(events, name))
    assert [(f["name"], "default" in f) for f in fields] == [
        (f.name, not f.required) for f in of_class
    ]
    assert all(field["doc"] for field in fields)
    value, headers = codec.encode(EXAMPLES[name])
    assert codec.decode(value, headers) == codec.decode(value, None) == EXAMPLES[name]
    assert codec.to_json_line(EXAMPLES[name]) in LINES


def test_every_schema_is_in_the_catalogue_under_its_own_id():
    assert {path.stem for path in catalogue.FOLDER.glob("*.avsc")} == catalogue.BASE_IDS.keys()
    assert len(set(catalogue.BASE_IDS.values())) == len(catalogue.BASE_IDS)


def test_the_wire_format_is_fixed():
    value, headers = codec.encode(events.Metric(cycle=60, path="a.b", value=1.5, cycle_points=1))
    assert value.hex(" ") == "00 00 6a d2 19 78 06 61 2e 62 00 00 00 00 00 00 f8 3f 02"
    assert headers == [("jobtide.schema", b"Metric/1")]


def test_an_event_of_a_newer_version_is_read_as_far_as_we_know_it():
    value, _ = codec.encode(EXAMPLES["Finding"])
    assert (
        codec.decode(value + b"\x06new", [("jobtide.schema", b"Finding/9")]) == EXAMPLES["Finding"]
    )


def test_an_event_of_an_older_version_gets_the_defaults(monkeypatch, tmp_path):
    schema = catalogue.schema("Finding")
    kind, detail, pool = (
        {f["name"]: f for f in schema["fields"]}[n] for n in ("kind", "detail", "pool")
    )
    (tmp_path / "Finding.avsc").write_bytes(
        msgspec.json.encode(schema | {"fields": [kind, detail, pool | {"since": 8}]})
    )
    monkeypatch.setattr(catalogue, "FOLDER", tmp_path)
    old = io.BytesIO()
    fastavro.schemaless_writer(
        old, schema | {"fields": [kind, detail]}, {"kind": "k", "detail": "d"}
    )
    event = codec.decode(codec.prefix(1) + old.getvalue(), [("jobtide.schema", b"Finding/7")])
    assert event == Finding(kind="k", detail="d")


@given(st.sampled_from(sorted(EXAMPLES)), st.integers(0, 200), st.binary(max_size=12))
def test_damage_gives_an_event_or_a_reason(name, at, junk):
    value, headers = codec.encode(EXAMPLES[name])
    try:
        event = codec.decode(value[:at] + junk + value[at + 3 :], headers)
    except codec.UndecodableError as error:
        assert str(error)  # noqa: PT017
    else:
        assert type(event).__name__ == name
