"""jobtide's services as processes, under topic and metric prefixes of their own."""

import json
import os
import re
import uuid

from jobtide.bus.publisher import Publisher
from jobtide.runtime.health import Health
from jobtide.runtime.services import SERVICES
from jobtide.runtime.settings_loader import load_settings
from tests.servers import Process
from tests.support import JOBTIDE, free_port, http_get, jobtide, json_lines

# Python's fork server prints this when its poller is killed in the middle of a request.
_FORK_SERVER_ERROR = re.compile(
    r'Traceback.*\n  File "<string>".*\n.*forkserver.*\n( .*\n)*EOFError'
)


def own_text(log):
    return _FORK_SERVER_ERROR.sub("", log)


def own_output(process):
    return own_text(process.output())


class Deployment:
    def __init__(self, folder, kafka_address):
        self.folder = folder
        self.prefix = f"t{uuid.uuid4().hex[:8]}"
        self.variables = {
            "JOBTIDE_KAFKA": kafka_address,
            "JOBTIDE_TOPICS_PREFIX": f"{self.prefix}.",
            "JOBTIDE_TOPICS_PARTITIONS": "3",
            "JOBTIDE_GRAPHITE_PREFIX": self.prefix,
            "JOBTIDE_INTERVAL": "3",
            "JOBTIDE_STATE_DIRECTORY": str(folder / "state"),
            "JOBTIDE_KAFKA_SESSION_TIMEOUT_MS": "6000",
        }
        self.processes = []

    def set(self, **values):
        self.variables |= {f"JOBTIDE_{name.upper()}": str(value) for name, value in values.items()}

    @property
    def environment(self):
        return os.environ | self.variables

    @property
    def settings(self):
        return load_settings({}, self.variables)

    def publisher(self, service):
        return Publisher(SERVICES[service], self.settings, Health(service, 1))

    def start(self, command, *arguments, launcher=()):
        port = free_port()
        line = [*launcher, JOBTIDE, command, *arguments, "--health", f"127.0.0.1:{port}"]
        log = self.folder / f"{command}-{len(self.processes)}.log"
        process = Process(line, log, env=self.environment)
        process.get = lambda path: http_get(f"http://127.0.0.1:{port}{path}")
        process.is_healthy = lambda: process.get("/healthz")[0] == 200
        process.problems = lambda: json.loads(process.get("/healthz")[1] or "{}").get(
            "problems", []
        )
        self.processes.append(process)
        return process

    def run(self, *arguments, **options):
        return jobtide(*arguments, env=self.environment, **options)

    def events(self, topic, *arguments):
        return json_lines(self.run("tail", topic, *arguments).stdout)

    def close(self):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log.name}\n{process.output()[-3000:]}")
        for process in self.processes:
            assert "Traceback" not in own_output(process)
