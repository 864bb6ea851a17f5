from contextlib import closing

import pytest

from tests.servers import scratch
from tests.servers.condor import CondorPool
from tests.servers.deployment import Deployment
from tests.servers.graphite import Graphite
from tests.servers.kafka import KafkaFromJars, KafkaInContainer, has_image


@pytest.fixture(scope="session")
def kafka():
    with (
        scratch() as folder,
        closing(KafkaInContainer() if has_image() else KafkaFromJars(folder)) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def graphite():
    with scratch() as folder, closing(Graphite(folder)) as server:
        yield server


@pytest.fixture(scope="session")
def _condor():
    pytest.importorskip("htcondor2", reason="HTCondor's bindings exist only for Linux")
    with scratch() as folder, closing(CondorPool(folder)) as server:
        yield server


@pytest.fixture
def condor(_condor):
    yield _condor
    _condor.clear()


@pytest.fixture
def deployment(kafka, tmp_path):
    with closing(Deployment(tmp_path, kafka.address)) as services:
        services.run("topics")
        yield services
