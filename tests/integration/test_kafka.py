"""The bus on real Kafka: replicas, crashes, bad messages, refusals and expiry."""

import base64
import re
import shutil
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from jobtide.events import Metric
from jobtide.sources.simulator.source import SimulatedSource
from tests.support import complaint, eventually, free_port, graphite_values
from tests.support.ads import collected, job, slot, write_pool
from tests.support.trees import V2_JOB, v2_step, write_tree


def cycles_of(deployment):
    cycles = {}
    for metric in deployment.events("metrics"):
        values = cycles.setdefault(metric["cycle"], {"": metric["cycle_points"]})
        assert values.setdefault(metric["path"], metric["value"]) == metric["value"]
    return {cycle: values for cycle, values in cycles.items() if values.pop("") == len(values)}


def poll_once(deployment, *source):
    deployment.set(interval=86400)
    for poller in ("slot-poller", "job-poller"):
        deployment.run(poller, *source, "--once")


def test_replicas_that_come_and_are_killed_write_what_collect_gives(deployment):
    deployment.set(demo="true", interval=2, processor_expect="slot-poller,job-poller")
    deployment.set(queue_every_cycles=1)
    first = deployment.start("processor")
    pollers = [deployment.start(name) for name in ("slot-poller", "job-poller")]
    eventually(first.is_healthy)
    began = time.time() + 2
    second, third = deployment.start("processor"), deployment.start("processor")
    eventually(lambda: second.is_healthy() and third.is_healthy())
    first.kill()
    third.stop()
    ended = time.time() + 2
    eventually(lambda: max(cycles_of(deployment), default=0) > ended, pause=1)
    for poller in pollers:
        poller.stop()

    written = cycles_of(deployment)
    polled = {}
    for event in deployment.events("observations"):
        if event["type"] == "PollEnd" and began < event["cycle"] <= ended:
            polled.setdefault(event["cycle"], set()).add(event["poller"])
    checked = [cycle for cycle, pollers in polled.items() if len(pollers) == 2]
    assert checked
    for cycle in checked:
        expected, _ = collected(SimulatedSource(), cycle, graphite={"prefix": deployment.prefix})
        assert {path: written[cycle].get(path) for path in expected} == expected
        assert not any(written[cycle][path] for path in written[cycle].keys() - expected.keys())


def test_an_undecodable_message_becomes_a_dead_letter_and_stops_nothing(
    deployment, kafka, tmp_path
):
    producer = Producer({"bootstrap.servers": kafka.address})
    topic = f"{deployment.prefix}.observations"
    producer.produce(topic, b"\xff not Avro", b"\xfe key", 0, headers={"from": b"elsewhere"})
    producer.produce(topic, None, b"tombstone", 1)
    producer.flush()
    poll_once(deployment, *write_pool(tmp_path, [slot()], [job()]))
    deployment.start("processor")

    (values,) = eventually(lambda: cycles_of(deployment), pause=0.5).values()

    assert values[f"{deployment.prefix}.condor.site.cm_example_org.metrics.efficiency"] == 90
    letter, empty = sorted(deployment.events("dead-letters"), key=lambda each: each["partition"])
    assert base64.b64decode(letter["value"]) == b"\xff not Avro"
    assert base64.b64decode(letter["headers"]["from"]) == b"elsewhere"
    assert (letter["topic"], letter["offset"], empty["value"]) == (topic, 0, None)
    assert "no Avro prefix" in letter["reason"]
    assert deployment.events("dead-letters", "--key", "tombstone") == [empty]


def limit_messages(kafka, topic, size):
    change = ConfigEntry(
        "max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET
    )
    admin = AdminClient({"bootstrap.servers": kafka.address})
    resource = ConfigResource("topic", topic, incremental_configs=[change])
    admin.incremental_alter_configs([resource])[resource].result()

    def is_in_force():
        return admin.describe_configs([resource])[resource].result()[change.name].value == str(size)

    eventually(is_in_force)


def test_a_message_refused_after_produce_fails_health_and_once(deployment, kafka, tmp_path):
    source = write_pool(tmp_path, [slot()], [job()])
    limit_messages(kafka, f"{deployment.prefix}.observations", 10)

    assert "too large" in deployment.run("slot-poller", *source, "--once", status=1).stderr
    poller = deployment.start("slot-poller", *source)
    eventually(lambda: any("too large" in problem for problem in poller.problems()))

    limit_messages(kafka, f"{deployment.prefix}.observations", 10**6)
    eventually(poller.is_healthy)
    assert 'jobtide_healthy{service="slot-poller"} 1.0' in poller.get("/metrics")[1]


def test_the_processor_commits_nothing_that_the_broker_refused(deployment, kafka, tmp_path):
    limit_messages(kafka, f"{deployment.prefix}.efficiency", 10)
    poll_once(deployment, *write_pool(tmp_path, [slot()], [job()]))
    processor = deployment.start("processor")
    eventually(lambda: any("too large" in problem for problem in processor.problems()))
    assert deployment.events("efficiency") == []

    limit_messages(kafka, f"{deployment.prefix}.efficiency", 10**6)

    events = eventually(lambda: deployment.events("efficiency"), pause=0.5)
    assert {event["efficiency_percent"] for event in events} == {90}
    eventually(processor.is_healthy)


def test_an_expired_offset_resumes_at_the_oldest_with_a_finding(deployment, kafka, tmp_path):
    topic, group = f"{deployment.prefix}.observations", f"{deployment.prefix}.processor"
    producer = Producer({"bootstrap.servers": kafka.address})
    for _ in range(5):
        producer.produce(topic, b"old", partition=0)
    producer.flush()
    with Consumer({"bootstrap.servers": kafka.address, "group.id": group}) as consumer:
        consumer.committed([TopicPartition(topic, 0)], 30)
        consumer.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
    admin = AdminClient({"bootstrap.servers": kafka.address})
    for done in admin.delete_records([TopicPartition(topic, 0, 5)]).values():
        done.result()
    poll_once(deployment, *write_pool(tmp_path, [slot()], [job()]))
    deployment.start("processor")

    eventually(lambda: cycles_of(deployment), pause=0.5)

    (finding,) = deployment.events("findings")
    assert finding["kind"] == "offset_expired"
    assert "no longer has offset 1; reading resumes at 5" in finding["detail"]


def test_a_cycle_whose_job_poller_never_ends_is_closed_by_the_clock(deployment, tmp_path):
    deployment.set(interval=1)
    deployment.start("processor")
    deployment.run("slot-poller", *write_pool(tmp_path, [slot()], []), "--once")

    (values,) = eventually(lambda: cycles_of(deployment), pause=0.5).values()

    assert values[f"{deployment.prefix}.condor.site.cm_example_org.join.coverage"] == 0
    assert [each["kind"] for each in deployment.events("findings")] == ["poller_missing"]


@pytest.mark.parametrize("legacy", [[], ["--legacy"]])
def test_run_on_real_kafka_prints_what_collect_prints(deployment, tmp_path, legacy):
    source = write_pool(
        tmp_path, [slot(n, Cpus=n) for n in range(1, 9)], [job(n) for n in range(7)]
    )
    ran = deployment.run("run", *source, *legacy, "--cycles", 1).stdout
    now = ran.split()[2]
    expected = deployment.run("collect", *source, *legacy, "--now", now).stdout

    def without_timings(text):
        return {k: v for k, v in graphite_values(text).items() if not k.endswith(".seconds")}

    assert without_timings(ran) == without_timings(expected)


def test_keys_go_to_the_partition_that_java_clients_pick(deployment, kafka):
    # From Kafka's UtilsTest: murmur2("foobar") is -790332482, and murmur2("abc") is 479470107.
    expected = {b"foobar": (-790332482 & 0x7FFFFFFF) % 3, b"abc": 479470107 % 3}
    publisher = deployment.publisher("processor")
    for key in expected:
        publisher.send(Metric(cycle=1, path=key.decode(), value=1, cycle_points=2))
    publisher.flush()
    with Consumer({"bootstrap.servers": kafka.address, "group.id": "test"}) as consumer:
        consumer.assign([TopicPartition(f"{deployment.prefix}.metrics", n, 0) for n in range(3)])
        assert {each.key(): each.partition() for each in consumer.consume(2, 30)} == expected


def test_topics_are_created_by_services_unless_that_is_switched_off(deployment):
    deployment.set(topics_prefix=f"{deployment.prefix}.new.", topics_create="false")
    refusal = deployment.run("slot-poller", "--demo", "--once", status=1).stderr
    assert f"topic {deployment.prefix}.new.observations does not exist" in refusal
    deployment.set(topics_create="true")
    deployment.run("slot-poller", "--demo", "--once")
    assert len(deployment.events("observations", "-n", 5)) == 5


def test_services_that_race_to_create_their_topics_find_them_all(deployment):
    deployment.set(topics_prefix=f"{deployment.prefix}.new.", topics_partitions=16, demo="true")
    names = ("processor", "step-aggregator", "slot-poller", "job-poller")
    processes = [deployment.start(name) for name in names]
    eventually(lambda: all(process.is_healthy() for process in processes))
    assert not re.findall(".*(?:not available|not exist).*", "".join(p.output() for p in processes))


def test_an_unreachable_broker_is_named(deployment):
    address = f"127.0.0.1:{free_port()}"
    deployment.set(kafka=address, topics_timeout_seconds=1)
    for command in (["topics"], ["tail", "metrics"], ["slot-poller", "--demo", "--once"]):
        line = complaint(*command, status=1, env=deployment.environment)
        assert address in line
        assert "refused" in line


def test_a_watcher_killed_while_kafka_is_away_loses_no_end(deployment, kafka, tmp_path):
    root = tmp_path / "cgroup"
    write_tree(root, v2_step())
    deployment.set(
        kafka=f"127.0.0.1:{free_port()}", topics_timeout_seconds=1, nodes_cgroup_root=root
    )
    watcher = deployment.start("node-watcher")
    eventually(lambda: any("spooling" in problem for problem in watcher.problems()))
    assert "in use by another process" in complaint("node-watcher", env=deployment.environment)
    watcher.kill()
    shutil.rmtree(root / V2_JOB)
    deployment.set(kafka=kafka.address)

    deployment.start("node-watcher")

    def starts_and_ends():
        events = [
            (e["type"], e["step"])
            for e in deployment.events("cgroups")
            if e["type"] != "CgroupSample"
        ]
        return len(events) >= 4 and events

    expected = [
        ("CgroupStart", None),
        ("CgroupStart", "0"),
        ("CgroupEnd", "0"),
        ("CgroupEnd", None),
    ]
    assert eventually(starts_and_ends, pause=0.5) == expected
