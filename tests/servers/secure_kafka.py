"""Real Kafka with SASL over TLS, mutual TLS and ACLs. Its plain port is the administrator's."""

import re

from confluent_kafka import admin

from tests.servers import call, need
from tests.servers.kafka import KafkaFromJars
from tests.support import free_port

SECRET = "s3cret-of-"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def _make_certificate(folder, name, *options):
    key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key".split()
    certificate = ("-out", f"{name}.pem", "-subj", f"/CN={name}")
    call("openssl", "req", "-x509", *key, *certificate, *options, cwd=folder)


def wait_for(futures):
    for future in futures.values():
        future.result()


def grants_in(script):
    """The user, operation, kind and name of each ACL that `jobtide topics --acls` prints."""
    return set(re.findall(r"(User:\S+) --operation (\w+) --(\w+) (\S+)", script))


class SecureKafka(KafkaFromJars):
    def __init__(self, folder):
        need("the TLS tests", "openssl")
        self.folder = folder
        self.ports = {"SASL_SSL": free_port(), "SSL": free_port()}
        for name in ("ca", "stranger"):
            _make_certificate(folder, name)
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
        for name in ("broker", "node-watcher"):
            _make_certificate(folder, name, *signed)
        (folder / "keystore.pem").write_text(call("cat", "broker.key", "broker.pem", cwd=folder))
        super().__init__(folder, self._secure)
        self.admin = admin.AdminClient({"bootstrap.servers": self.address})

    def _secure(self, properties):
        for name in ("listeners", "advertised.listeners"):
            properties[name] += "".join(
                f",{kind}://127.0.0.1:{port}" for kind, port in self.ports.items()
            )
        properties |= {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
            ),
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": _SCRAM,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "ca.pem",
        }

    def add_users(self, *names):
        how = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        users = [admin.UserScramCredentialUpsertion(n, how, (SECRET + n).encode()) for n in names]
        wait_for(self.admin.alter_user_scram_credentials(users))

    def grant(self, grants):
        bindings = [
            admin.AclBinding(kind.upper(), name, "LITERAL", user, "*", operation.upper(), "ALLOW")
            for user, operation, kind, name in grants
        ]
        wait_for(self.admin.create_acls(bindings))

    def log_in(self, deployment, user, password=None):
        """What the deployment starts from now on has this user's credential."""
        password_file = deployment.folder / user
        password_file.write_text(password or SECRET + user)
        deployment.set(
            kafka=f"127.0.0.1:{self.ports['SASL_SSL']}",
            kafka_security_protocol="SASL_SSL",
            kafka_sasl_mechanism="SCRAM-SHA-512",
            kafka_sasl_username=user,
            kafka_sasl_password_file=password_file,
            kafka_ssl_ca_location=self.folder / "ca.pem",
        )
