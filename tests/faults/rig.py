"""The servers, and every service as a process of its own, run from a copy of the code."""

import shutil
import threading
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from jobtide.runtime.services import AGGREGATOR, POLLERS
from tests.faults.nodes import SAMPLE_SECONDS, Node
from tests.faults.pools import CONDOR_CONFIG, RealPool
from tests.servers import scratch
from tests.servers.condor import AP1, CondorPool
from tests.servers.deployment import Deployment, own_output
from tests.servers.graphite import Graphite
from tests.servers.kafka import KafkaFromJars
from tests.support import ROOT, free_port

INTERVAL = 3
# Closing zeros no longer wait for a schedd that does not answer: a file, its text, and the fault.
PLANTED = (
    "processors/processor/closing_zeros.py",
    "needs_jobs and point.origin in in_doubt",
    "False",
)


class Servers(NamedTuple):
    kafka: KafkaFromJars
    graphite: Graphite
    pool: RealPool


@contextmanager
def servers():
    with ExitStack() as stack:

        def start(server, *arguments):
            folder = stack.enter_context(scratch())
            return stack.enter_context(closing(server(folder, *arguments)))

        pool = RealPool(start(CondorPool, CONDOR_CONFIG))
        yield Servers(start(KafkaFromJars), start(Graphite), pool)


def copy_code(folder, plant):
    for name in ("services", "schemas"):
        shutil.copytree(ROOT / name, folder / name)
    if plant:
        name, right, wrong = PLANTED
        file = folder / "services/jobtide" / name
        assert file.read_text().count(right) == 1, f"{name} no longer has the place for the fault"
        file.write_text(file.read_text().replace(right, wrong))
    return folder / "services"


class Rig:
    def __init__(self, folder, servers, plant):
        self.kafka, self.graphite, self.pool = servers
        self.deployment = Deployment(folder, self.kafka.address)
        self.nodes = [Node(folder, "node01", 0), Node(folder, "node02", 1)]
        # By name, which is the command and what tells its processes apart.
        self.services = {}
        self.exporter_address = f"127.0.0.1:{free_port()}"
        self._code = copy_code(folder, plant)
        self._starting = threading.Lock()
        self.deployment.variables["PYTHONPATH"] = str(self._code)
        self.deployment.set(
            interval=INTERVAL,
            graphite=self.graphite.address,
            graphite_resend_seconds=20,
            queue_every_cycles=1,
            nodes_cluster="hpc",
            nodes_site="lab",
            nodes_interval=SAMPLE_SECONDS,
            processor_expect=",".join([*POLLERS, *(f"{p}:real" for p in POLLERS), AGGREGATOR]),
        )

    def start_all(self):
        self.deployment.run("topics")
        real = ("--pool", self.pool.condor.address, "--site", "real")
        for command in ("processor", AGGREGATOR, "graphite-forwarder"):
            self.start(command)
        for node in self.nodes:
            self.start(
                f"node-watcher {node.name}",
                *("--node", node.name, "--cgroup-root", node.root),
                JOBTIDE_NODES_PROC_ROOT=node.folder,
                PYTHONPATH=f"{node.folder}:{self._code}",
            )
        for poller in POLLERS:
            self.start(f"{poller} demo", "--demo")
            self.start(f"{poller} real", *real, JOBTIDE_CONDOR_LABEL="real")
        self.start("history-poller", *real)
        event_log = self.pool.condor.folder / "log/EventLog"
        self.start("lifecycle-reporter", "--log", event_log, "--schedd", AP1)
        self.start("prometheus-exporter", "--listen", self.exporter_address)

    def start(self, name, *arguments, **variables):
        variables["JOBTIDE_KAFKA_CLIENT_ID"] = name
        launcher = ["env", *(f"{key}={value}" for key, value in variables.items())]
        with self._starting:
            process = self.deployment.start(name.split()[0], *arguments, launcher=launcher)
            self.services = self.services | {name: process}
        return process

    def remove(self, name):
        with self._starting:
            process = self.services[name]
            self.services = {key: each for key, each in self.services.items() if key != name}
        return process

    def crashes(self):
        for name, process in self.services.items():
            if not process.is_running():
                yield f"{name} ended by itself: {process.output()[-500:]}"
        for process in self.deployment.processes:
            if "Traceback" in (text := own_output(process)):
                yield f"{process.log.name}: {text[text.index('Traceback') :][:2000]}"

    def close(self):
        for process in self.deployment.processes:
            process.kill()
