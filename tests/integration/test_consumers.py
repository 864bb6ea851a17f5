"""Other people's programs, reading our topics."""

import base64
import json
import re
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import msgspec
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from jobtide import client
from jobtide.bus.sink import deliver
from jobtide.events import catalogue, codec
from tests.servers import HERE, Process, call, need
from tests.servers.kafka import jars
from tests.support import JOBTIDE, ROOT, eventually, free_port, http_get

EXAMPLES = list(
    map(codec.from_json_line, (catalogue.FOLDER / "examples.jsonl").read_text().splitlines())
)


def publish(deployment, events):
    deliver(events, deployment.publisher("processor"))


def messages(deployment, kafka, count):
    """By the name of their event."""
    with Consumer({"bootstrap.servers": kafka.address, "group.id": "test"}) as consumer:
        topics = consumer.list_topics(timeout=30).topics
        ours = [topic for name, topic in topics.items() if name.startswith(deployment.prefix)]
        consumer.assign([TopicPartition(t.topic, n, 0) for t in ours for n in t.partitions])
        found = consumer.consume(count, 30)
    return {
        dict(each.headers())["jobtide.schema"].decode().partition("/")[0]: each for each in found
    }


def as_java_prints(event):
    def plain(value):
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [plain(each) for each in value]
        return value.decode("latin-1") if isinstance(value, bytes) else value

    return plain(event)


def test_confluents_deserializer_and_javas_avro_decode_every_kind_of_event(deployment, kafka):
    need("the Java test", "javac")
    publish(deployment, EXAMPLES)
    found = messages(deployment, kafka, len(EXAMPLES))
    assert found.keys() == catalogue.BASE_IDS.keys()
    expected = {
        type(e).__name__: as_java_prints(msgspec.to_builtins(e, builtin_types=[bytes]))
        for e in EXAMPLES
    }
    url = f"http://127.0.0.1:{free_port()}"
    server = Process([JOBTIDE, "schemas", "serve", "--listen", url[7:]], deployment.folder / "log")
    try:
        eventually(lambda: http_get(f"{url}/subjects")[0] == 200)
        registry = SchemaRegistryClient({"url": url})
        deserialize = AvroDeserializer(registry)
        for name, message in found.items():
            record = deserialize(message.value(), SerializationContext(message.topic(), "value"))
            assert as_java_prints(record) == expected[name]
        assert registry.get_latest_version("jobtide.Metric").schema_id == int.from_bytes(
            found["Metric"].value()[1:5]
        )
        assert http_get(f"{url}/schemas/ids/1")[0] == 404
    finally:
        assert server.stop() == 0

    pairs = [
        each
        for name in found
        for each in (catalogue.FOLDER / f"{name}.avsc", found[name].value().hex())
    ]
    printed = call(
        "java", "-Dfile.encoding=UTF-8", "-cp", f"{jars('avro')}/*", HERE / "Decode.java", *pairs
    )
    assert dict(zip(found, map(json.loads, printed.splitlines()), strict=True)) == expected


@pytest.fixture
def site_registry():
    """A stand-in for the two calls that we make. It numbers subjects from 1."""
    subjects = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            schema = json.loads(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"]
            )
            _, _, subject, *versions = self.path.split("/")
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'ana:s3cret').decode()}":
                return self.send_error(401)
            if versions and subject == f"{schema['namespace']}.{schema['name']}":
                subjects.append(subject)
            if subject not in subjects:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps({"id": subjects.index(subject) + 1}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", subjects
        server.shutdown()


def test_with_a_sites_registry_events_carry_its_ids(deployment, kafka, site_registry, tmp_path):
    url, subjects = site_registry
    deployment.set(registry_url=url)
    assert "401" in deployment.run("schemas", "register", status=1).stderr
    (tmp_path / "password").write_text("s3cret\n")
    deployment.set(registry_user="ana", registry_password_file=tmp_path / "password")
    assert "jobtide schemas register" in deployment.run("doctor", status=1).stdout
    deployment.run("schemas", "register")
    assert len(subjects) == len(catalogue.BASE_IDS)
    deployment.run("doctor")

    publish(deployment, EXAMPLES[:1])

    ((name, message),) = messages(deployment, kafka, 1).items()
    assert message.value()[:5] == codec.prefix(subjects.index(f"jobtide.{name}") + 1)
    assert [event["type"] for event in deployment.events("observations")] == [name]


def test_the_docs_example_runs(deployment):
    deployment.set(history_backfill_days=1)
    deployment.run("history-poller", "--demo", "--once")
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/consuming.md").read_text(), re.DOTALL
    )[1]
    assert call(sys.executable, "-c", example, env=deployment.environment).startswith(
        "[('training@example.org', "
    )


def test_read_by_key_and_in_a_group(deployment, monkeypatch):
    for name, value in deployment.variables.items():
        monkeypatch.setenv(name, value)
    points = [client.Metric(cycle=n, path="a", value=n, cycle_points=1) for n in range(5)]
    publish(deployment, points)

    def take(count, **options):
        with closing(client.read(client.Metric, **options)) as events:
            return list(islice(events, count))

    assert (take(9, key="a"), take(9, key="b"), take(9, since=4e9)) == (points, [], [])
    assert take(3, group=deployment.prefix) == points[:3]
    # The third was never asked past, so it comes again.
    assert take(3, group=deployment.prefix) == points[2:]
    with pytest.raises(client.InputError, match="share a topic"):
        next(client.read(client.Metric, client.Finding))
