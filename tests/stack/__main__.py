"""Builds the images, then runs the tests where podman cannot touch the host's network."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers import CACHE, call, installed, need, scratch
from tests.servers.cgroups import OwnCgroups
from tests.servers.kafka import jars
from tests.stack import BASE_IMAGE, KAFKA_IMAGE, STAND_INS
from tests.stack.compose import services

HERE = Path(__file__).parent
TESTS = (
    "tests/stack/test_stack.py",
    "tests/integration/test_kafka.py::test_an_undecodable_message_becomes_a_dead_letter_and_stops_nothing",
)
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_STORAGE = """[storage]
driver = "overlay"
graphroot = "{images}"
runroot = "/run/containers/storage"
"""
_CONTAINERS = """[containers]
default_ulimits = []
[network]
network_backend = "cni"
network_config_dir = "/run/containers/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
"""


def _make_root(folder):
    call(
        "mmdebstrap",
        "--variant=minbase",
        "--include=python3-venv,ca-certificates",
        # So that pip trusts whatever this machine trusts.
        f"--customize-hook=upload {_CERTIFICATES} /etc/host-certificates.crt",
        "bookworm",
        folder / "root.tar",
    )


def _podman(*arguments):
    subprocess.run(["podman", *map(str, arguments)], check=True)


def _build(tag, file, context, arguments):
    given = (f"--build-arg={name}={value}" for name, value in arguments.items())
    # With chroot a build makes no cgroup and no network.
    options = ("--isolation=chroot", "--format=docker", "--layers", "--pull-never")
    _podman("build", *options, *given, "--tag", tag, "--file", file, context)


def build_images():
    if subprocess.run(["podman", "image", "exists", BASE_IMAGE]).returncode:
        root = installed("stand-in-root", _make_root) / "root.tar"
        path = "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        trust = "ENV PIP_CERT=/etc/host-certificates.crt"
        _podman("import", "--change", path, "--change", trust, root, BASE_IMAGE)
    _build(KAFKA_IMAGE, HERE / "kafka.Dockerfile", jars(), {})
    for service in services(**STAND_INS).values():
        if build := service.get("build"):
            file = Path(build["context"], build["dockerfile"])
            _build(service["image"], file, build["context"], build["args"])
    _podman("image", "prune", "--force")


def main():
    need("the stack", "podman", "runc", "mmdebstrap", "dnsmasq", "iptables", "catatonit", "ip")
    with scratch() as folder, closing(OwnCgroups()) as cgroups:
        (folder / "storage.conf").write_text(_STORAGE.format(images=CACHE / "images"))
        (folder / "containers.conf").write_text(_CONTAINERS)
        os.environ["CONTAINERS_STORAGE_CONF"] = str(folder / "storage.conf")
        os.environ["CONTAINERS_CONF"] = str(folder / "containers.conf")
        build_images()
        # Whatever is left in a process namespace ends with its first process.
        private = ("unshare", "--net", "--pid", "--kill-child", "--mount-proc")
        tests = (sys.executable, "-m", "pytest", "-v", "--durations=5", *(sys.argv[1:] or TESTS))
        command = [*cgroups.launcher("stack"), *private, "bash", HERE / "with-podman.sh", *tests]
        return subprocess.run(
            command, env=os.environ | {"TEST_KAFKA_IMAGE": KAFKA_IMAGE}
        ).returncode


try:
    sys.exit(main())
except pytest.skip.Exception as reason:
    sys.exit(f"cannot run the stack: {reason}")
