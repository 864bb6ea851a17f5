"""Two installations on one real cluster, and the ways in which it and their pollers break."""

import signal
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

from tests.faults.controller.load import Load
from tests.faults.controller.points import INTERVAL, KERNEL, TIMEOUT_SECONDS
from tests.servers import scratch
from tests.servers.deployment import Deployment, own_output
from tests.servers.graphite import Graphite, install_graphite
from tests.servers.kafka import KafkaFromJars, jars
from tests.servers.slurm import NODES, REST_URL, SlurmCluster

_CALLS = {"squeue.test", "sinfo.test", "sdiag.test"}
# One runs Slurm's commands without root, and has watchers. The other has only slurmrestd.
WATCHED, ALONE = "with watchers", "through slurmrestd"


class Installation(NamedTuple):
    services: Deployment
    poller: object
    # Those that are up in a whole cycle.
    sources: set[str]


class Rig(ExitStack):
    """While it is open, this thread and those that it starts are in the cluster's network."""

    def start(self, folder, hours):
        jars(), install_graphite()
        self.cluster = self._server(SlurmCluster, accounting=True, rest=True)
        self.enter_context(self.cluster.network())
        self._kafka = self._server(KafkaFromJars)
        self.graphite = self._server(Graphite, retentions=f"1s:{hours}h")
        self.installations = {
            WATCHED: self._with_watchers(self._deployment(folder / "watched")),
            ALONE: self._alone(self._deployment(folder / "alone")),
        }
        self.load = Load(self.cluster)

    def _server(self, kind, **options):
        return self.enter_context(closing(kind(self.enter_context(scratch()), **options)))

    def _deployment(self, folder):
        folder.mkdir()
        services = Deployment(folder, self._kafka.address)
        self.callback(lambda: [process.kill() for process in services.processes])
        state = self.enter_context(scratch())
        state.chmod(0o777)
        services.set(
            interval=INTERVAL,
            graphite=self.graphite.address,
            state_directory=state,
            nodes_cluster="test",
            nodes_site="lab",
            nodes_interval=1,
            slurm_enabled="true",
            slurm_timeout_seconds=TIMEOUT_SECONDS,
        )
        services.run("topics")
        services.start("graphite-forwarder")
        return services

    def _with_watchers(self, services):
        services.start("processor")
        services.start("step-aggregator")
        for node in NODES:
            services.start("node-watcher", launcher=self.cluster.on(node))
        poller = services.start("slurm-poller", launcher=self.cluster.launcher("nobody"))
        return Installation(services, poller, _CALLS | {"sshare.test", KERNEL})

    def _alone(self, services):
        """The slurmrestd of Slurm 22.05 has no shares."""
        services.set(slurm_url=REST_URL, slurm_token_file=self.cluster.token_file)
        services.set(processor_expect="slurm-poller:test")
        services.start("processor")
        return Installation(services, services.start("slurm-poller"), _CALLS)

    @property
    def _pollers(self):
        return [each.poller for each in self.installations.values()]

    @contextmanager
    def pollers_ended(self, how):
        for poller in self._pollers:
            assert poller.is_running(), f"a poller ended by itself: {poller.output()[-500:]}"
            poller.stop(how)
        yield
        for poller in self._pollers:
            poller.start()

    @contextmanager
    def pollers_hung(self):
        for poller in self._pollers:
            poller.child.send_signal(signal.SIGSTOP)
        yield
        for poller in self._pollers:
            poller.child.send_signal(signal.SIGCONT)

    @contextmanager
    def daemon_away(self, daemon, how):
        with ExitStack() as stack:
            if daemon == "slurmctld":
                stack.enter_context(self.load.lock)
            yield stack.enter_context(how(self.cluster, daemon))

    def crashes(self):
        for installation in self.installations.values():
            for process in installation.services.processes:
                if not process.is_running() or "Traceback" in own_output(process):
                    yield f"{process.log}: {process.output()[-1000:]}"


class Kind(NamedTuple):
    # It takes the rig, and gives a context in which the fault lasts.
    during: object
    # The installations in which it costs points.
    affects: tuple[str, ...]
    # Those in which it must give the finding.
    is_reported_in: tuple[str, ...]
    finding: str = "source_down"


_BOTH = (WATCHED, ALONE)
# Where the poller is alone, nothing opens a cycle from which it could be missing.
_OF_POLLERS = (_BOTH, (WATCHED,), "poller_missing")
KINDS = {
    "stop slurm-poller": Kind(partial(Rig.pollers_ended, how=signal.SIGTERM), *_OF_POLLERS),
    "kill slurm-poller": Kind(partial(Rig.pollers_ended, how=signal.SIGKILL), *_OF_POLLERS),
    "hang slurm-poller": Kind(Rig.pollers_hung, *_OF_POLLERS),
    **{
        f"{verb} {daemon}": Kind(partial(Rig.daemon_away, daemon=daemon, how=how), *effects)
        for daemon, effects in {
            "slurmctld": (_BOTH, _BOTH),
            "slurmdbd": ((), _BOTH),
            "slurmrestd": ((ALONE,), (ALONE,)),
        }.items()
        for verb, how in (("stop", SlurmCluster.stopped), ("hang", SlurmCluster.hung))
    },
}
