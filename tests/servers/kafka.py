"""Apache Kafka: in a container where an engine and the image are to be had, else from its jars."""

import os
import shlex
from functools import cache

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.servers import HERE, Process, call, installed, need
from tests.support import eventually, free_port, is_listening

IMAGE = os.environ.get("TEST_KAFKA_IMAGE", "apache/kafka:4.1.2")
_JAVA = "java -Xmx768m -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn"


def jars(name="kafka"):
    need(name, "java", "mvn")

    def fetch(folder):
        pom = HERE / f"{name}.pom.xml"
        call(
            "mvn",
            "-B",
            "-q",
            "-f",
            pom,
            "dependency:copy-dependencies",
            f"-DoutputDirectory={folder}",
        )

    return installed(name, fetch)


def _properties(port, bind, data):
    controller = free_port()
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{bind}:{port},CONTROLLER://127.0.0.1:{controller}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "log.dirs": data,
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
    }


def _script(libraries, file, properties):
    text = "".join(f"{name}={value}\n" for name, value in properties.items())
    java = f"{_JAVA} -cp '{libraries}/*'"
    return (
        f"test -e {file} || {{ printf %s {shlex.quote(text)} > {file} && "
        f"{java} kafka.tools.StorageTool format -t AAAAAAAAQACAAAAAAAAAAQ -c {file}; }} && "
        f"exec {java} kafka.Kafka {file}"
    )


def _wait_until_ready(port):
    eventually(lambda: is_listening(port), 120)
    admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{port}", "log_level": 0})

    def has_broker():
        try:
            return admin.list_topics(timeout=2).brokers
        except KafkaException:
            return False

    eventually(has_broker, 120)


class KafkaFromJars:
    def __init__(self, folder, amend=lambda properties: None):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        properties = _properties(self.port, "127.0.0.1", folder / "data")
        amend(properties)
        script = _script(jars(), folder / "server.properties", properties)
        self.process = Process(["sh", "-c", script], folder / "kafka.log")
        try:
            _wait_until_ready(self.port)
        except BaseException:
            self.close()
            raise

    def close(self):
        self.process.kill()

    def start_again(self):
        self.process.start()
        _wait_until_ready(self.port)


class KafkaInContainer:
    def __init__(self):
        from testcontainers.core.container import DockerContainer

        port = free_port()
        self.address = f"127.0.0.1:{port}"
        properties = _properties(port, "0.0.0.0", "/tmp/data")
        script = _script("/opt/kafka/libs", "/tmp/server.properties", properties)
        self._container = DockerContainer(IMAGE, entrypoint=["sh", "-c"]).with_command([script])
        self._container.ports = {f"{port}/tcp": ("127.0.0.1", port)}
        self._container.start()
        try:
            _wait_until_ready(port)
        except BaseException:
            self.close()
            raise

    def close(self):
        self._container.stop()


@cache
def has_image():
    import docker

    try:
        images = docker.from_env().images
        return bool(images.list(IMAGE) or images.pull(IMAGE))
    except (docker.errors.DockerException, OSError):
        return False
