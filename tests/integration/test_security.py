"""Real Kafka with SASL over TLS, mutual TLS and ACLs, and a real pool that wants tokens."""

import re
import time
from contextlib import closing

import pytest
from confluent_kafka import admin

from jobtide.bus.sink import deliver
from jobtide.events import Metric
from jobtide.runtime.errors import OutageError
from tests.servers import call, need, scratch
from tests.servers.condor import CondorPool
from tests.servers.deployment import Deployment
from tests.servers.kafka import KafkaFromJars
from tests.support import eventually, free_port, graphite_values, jobtide

SECRET = "s3cret-of-"
PIPELINE = (
    "slot-poller",
    "job-poller",
    "node-watcher",
    "step-aggregator",
    "processor",
    "graphite-forwarder",
    "prometheus-exporter",
)


def make_certificate(folder, name, *options):
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        f"{name}.key",
    ]
    call(
        "openssl",
        "req",
        "-x509",
        *key,
        "-out",
        f"{name}.pem",
        "-subj",
        f"/CN={name}",
        *options,
        cwd=folder,
    )


@pytest.fixture(scope="module")
def secure():
    """Its plain port is the administrator's."""
    need("the TLS tests", "openssl")
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    with scratch() as folder:
        for name in ("ca", "stranger"):
            make_certificate(folder, name)
        for name in ("broker", "node-watcher"):
            signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
            make_certificate(folder, name, *signed)
        (folder / "keystore.pem").write_text(call("cat", "broker.key", "broker.pem", cwd=folder))

        def amend(properties):
            for name in ("listeners", "advertised.listeners"):
                properties[name] += "".join(
                    f",{kind}://127.0.0.1:{port}" for kind, port in ports.items()
                )
            scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            properties |= {
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
                "listener.security.protocol.map": (
                    "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
                ),
                "sasl.enabled.mechanisms": "SCRAM-SHA-512",
                "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
                "listener.name.ssl.ssl.client.auth": "required",
                "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": folder / "keystore.pem",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": folder / "ca.pem",
            }

        with closing(KafkaFromJars(folder, amend)) as server:
            server.folder, server.ports = folder, ports
            server.admin = admin.AdminClient({"bootstrap.servers": server.address})
            how = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
            users = [
                admin.UserScramCredentialUpsertion(n, how, (SECRET + n).encode()) for n in PIPELINE
            ]
            wait_for(server.admin.alter_user_scram_credentials(users))
            yield server


def wait_for(futures):
    for future in futures.values():
        future.result()


@pytest.fixture
def locked(secure, tmp_path):
    """With the topics, and the ACLs that `jobtide topics --acls` prints."""
    with closing(Deployment(tmp_path, secure.address)) as deployment:
        deployment.run("topics")
        grants = re.findall(
            r"(User:\S+) --operation (\w+) --(\w+) (\S+)", deployment.run("topics", "--acls").stdout
        )
        bindings = [
            admin.AclBinding(kind.upper(), name, "LITERAL", user, "*", operation.upper(), "ALLOW")
            for user, operation, kind, name in grants
        ]
        wait_for(secure.admin.create_acls(bindings))

        def act_as(user, password=None):
            (tmp_path / user).write_text(password or SECRET + user)
            deployment.set(
                kafka=f"127.0.0.1:{secure.ports['SASL_SSL']}",
                kafka_security_protocol="SASL_SSL",
                kafka_sasl_mechanism="SCRAM-SHA-512",
                kafka_sasl_username=user,
                kafka_sasl_password_file=tmp_path / user,
                kafka_ssl_ca_location=secure.folder / "ca.pem",
            )

        deployment.act_as = act_as
        yield deployment


def doctor(deployment, *arguments, status=1):
    result = deployment.run("doctor", *arguments, status=status)
    assert SECRET not in result.stdout + result.stderr
    return result.stdout


def test_the_pipeline_works_with_each_service_under_its_own_credential(locked, graphite):
    locked.set(
        demo="true", graphite=graphite.address, log_level="debug", kafka_debug="conf,security"
    )
    for service in PIPELINE:
        locked.act_as(service)
        listen = ("--listen", f"127.0.0.1:{free_port()}") if "exporter" in service else ()
        locked.start(service, *listen)
    paths = [
        f"{locked.prefix}.{pool}.metrics.efficiency" for pool in ("condor.demo.*", "slurm.demo.hpc")
    ]
    eventually(lambda: len(graphite.series(*paths)) == 2, pause=1)
    eventually(lambda: all(process.is_healthy() for process in locked.processes))
    for service in ("graphite-forwarder", "prometheus-exporter"):
        locked.act_as(service)
        assert "all is well" in doctor(locked, "--service", service, status=0)
    for service, told in {
        "processor": "ok    processor runs and keeps up",
        "step-aggregator": "ok    step-aggregator runs and keeps up",
        "slot-poller": "skip  whether the pollers run",
    }.items():
        locked.act_as(service)
        advice = doctor(locked, "--service", service, status=0)
        assert told in advice
        assert "were not checked: this credential lacks DescribeConfigs" in advice
    for process in locked.processes:
        assert "SASL" in process.output()
        assert SECRET not in process.output() + process.get("/metrics")[1]


def test_a_nodes_credential_cannot_write_metrics(locked):
    locked.act_as("node-watcher")
    with pytest.raises(OutageError, match=r"(?i)authoriz"):
        deliver(
            [Metric(cycle=1, path="a", value=1, cycle_points=1)],
            locked.publisher("node-watcher"),
        )
    assert f"{locked.prefix}.metrics: this credential lacks Write" in doctor(
        locked, "--service", "processor"
    )
    locked.act_as("graphite-forwarder")
    assert locked.events("metrics") == []
    assert f"{locked.prefix}.metrics: this credential lacks Write" in doctor(
        locked, "--service", "processor"
    )


def test_mutual_tls(locked, secure):
    folder = secure.folder
    locked.set(
        kafka=f"127.0.0.1:{secure.ports['SSL']}",
        kafka_security_protocol="SSL",
        kafka_ssl_ca_location=folder / "ca.pem",
    )
    assert "refuses our certificate" in doctor(locked)
    locked.set(
        kafka_ssl_certificate_location=folder / "node-watcher.pem",
        kafka_ssl_key_location=folder / "node-watcher.key",
    )
    locked.run("node-watcher", "--demo", "--once")


def test_doctor_names_a_missing_topic_a_wrong_password_and_an_unknown_ca(locked, secure):
    wait_for(secure.admin.delete_topics([f"{locked.prefix}.history"]))
    locked.set(graphite=f"127.0.0.1:{free_port()}")
    advice = doctor(locked)
    assert f"topic {locked.prefix}.history does not exist\n      Run: jobtide topics" in advice
    assert "Check graphite.address" in advice
    locked.act_as("processor", f"{SECRET}nobody")
    assert "The user name or password is wrong" in doctor(locked)
    locked.set(kafka_ssl_ca_location=secure.folder / "stranger.pem")
    assert "unknown CA" in doctor(locked)


TOKENS_ONLY = """
SEC_READ_AUTHENTICATION = REQUIRED
SEC_READ_AUTHENTICATION_METHODS = FS, IDTOKENS
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCK)/POOL
TRUST_DOMAIN = example.org
"""


def test_a_pool_takes_its_token_and_doctor_names_one_that_it_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS", "IDTOKENS")
    (tokens := tmp_path / "tokens").mkdir(0o700)
    (tokens / "token").touch(0o600)
    with scratch() as folder, closing(CondorPool(folder, TOKENS_ONLY)) as pool:
        (config := tmp_path / "c.toml").write_text(
            f'[[pools]]\ncollector = "{pool.address}"\ntoken_directory = "{tokens}"'
        )
        create = ["condor_token_create", "-identity", "jobtide@example.org", "-authz", "READ"]
        good, brief = pool.run(*create), pool.run(*create, "-lifetime", 1)
        time.sleep(2)
        forged = good.rpartition(".")[0] + "." + "A" * 43 + "\n"
        for token, words in (("", "no token in"), (brief, "has expired"), (forged, "is refused")):
            (tokens / "token").write_text(token)
            result = jobtide("doctor", "--config", config, status=1)
            assert ("is up, but refuses" in result.stdout, words in result.stdout) == (True, True)
            assert "eyJ" not in result.stdout + result.stderr

        (tokens / "token").write_text(good)
        assert jobtide("doctor", "--config", config).stdout.count("ok    ") == 3
        values = graphite_values(jobtide("collect", "--config", config).stdout)
        assert [value for path, value in values.items() if path.endswith(".up")] == [1] * 3
