"""The deployments that watch the pools, each run from a copy of the code."""

import json
import subprocess
from contextlib import suppress

from tests.servers.deployment import Deployment
from tests.support import JOBTIDE, eventually, json_lines
from tests.truth.loads import AP1, HOME, HOSTS, SITE
from tests.truth.recording import IDLE_SECONDS, PLAIN, PLANTED, WATCHED


class Watching:
    """One deployment. Its settings are the defaults, but for the time until `idle_cores`."""

    def __init__(self, name, folder, code, kafka, graphite, pools):
        self.name, self._graphite, self._pools = name, graphite, pools
        folder.mkdir(parents=True)
        settings = folder / "settings.toml"
        settings.write_text(
            "".join(
                f'[[pools]]\ncollector = "{pool.address}"\nname = "{each}"\nsite = "{SITE}"\n'
                for each, pool in pools.by_name.items()
            )
        )
        self._services = services = Deployment(folder, kafka.address)
        del services.variables["JOBTIDE_INTERVAL"]
        del services.variables["JOBTIDE_KAFKA_SESSION_TIMEOUT_MS"]
        services.variables["PYTHONPATH"] = str(code)
        services.set(
            config=settings, graphite=graphite.address, processor_idle_seconds=IDLE_SECONDS
        )
        if name == WATCHED:
            services.set(nodes_cluster="workers")

    def start(self):
        services = self._services
        services.run("topics")
        for command in ("processor", "graphite-forwarder", "slot-poller", "job-poller"):
            services.start(command)
        if self.name == PLAIN:
            services.start("history-poller")
            event_log = self._pools.by_name[HOME].folder / "log/EventLog"
            services.start("lifecycle-reporter", "--log", event_log, "--schedd", AP1)
        if self.name == WATCHED:
            services.start("step-aggregator")
            for name, pool in self._pools.by_name.items():
                state = f"JOBTIDE_STATE_DIRECTORY={services.folder / name}"
                launcher = ["env", state, "nsenter", "-t", pool.master.child.pid, "-m"]
                services.start("node-watcher", "--node", HOSTS[name], launcher=launcher)

    def _series(self, pattern, minutes):
        def fetch():
            # On a busy machine Graphite can time out.
            with suppress(AssertionError):
                return [
                    self._graphite.series(self._services.prefix + pattern, since=f"-{minutes}min")
                ]

        return eventually(fetch, seconds=300, pause=5)[0]

    def has_written(self, cycle):
        series = self._series(".condor.*.*.join.matched", minutes=10)
        return any(cycle in points for points in series.values())

    def results(self, minutes):
        services = self._services
        series = {}
        for depth in range(1, 10):
            series |= self._series(".*" * depth, minutes + 30)
        results = {
            "points": {path.partition(".")[2]: points for path, points in series.items()},
            "findings": services.events("findings"),
            "dead_letters": services.events("dead-letters"),
            # No check reads these. They help to explain a wrong point.
            "efficiency": services.events("efficiency"),
            "crashes": list(self._crashes()),
        }
        if self.name == PLANTED:
            return results
        if self.name == WATCHED:
            # The other deployment follows the schedd's log, and this one reads the DAG's own.
            log = self._pools.folder / "nodes.dag.nodes.log"
            services.run("lifecycle-reporter", "--log", log, "--schedd", AP1, "--once")
        results["progress"] = json_lines(services.run("progress", "--json", "--once").stdout)
        if self.name == PLAIN:
            results["finished"] = services.events("history")
            results["reports"] = {"bus": self._report("bus")}
            for name in self._pools.by_name:
                results["reports"][name] = self._report(name, "--pool", name)
        return results

    def _report(self, name, *arguments):
        out = self._services.folder / f"report-{name}"
        command = [JOBTIDE, "report", "--days", "1", "--out", out, *arguments]
        done = subprocess.run(command, env=self._services.environment, capture_output=True)
        if done.returncode:
            return {"error": done.stderr.decode()}
        return json.loads((out / "summary.json").read_text())

    def _crashes(self):
        for process in self._services.processes:
            if not process.is_running() or "Traceback" in process.output():
                yield f"{process.log.name}: {process.output()[-1000:]}"

    def close(self):
        for process in self._services.processes:
            process.kill()
