"""Real carbon, and graphite-web's render API."""

import json
import os
import sys
from urllib.parse import urlencode

import pytest

from tests.servers import Process, call, installed
from tests.support import eventually, free_port, http_get, is_listening

_PACKAGES = ("carbon==1.1.10", "whisper==1.1.10", "graphite-web==1.1.10")
_CARBON_CONF = """[cache]
STORAGE_DIR = {folder}/storage
LOCAL_DATA_DIR = {folder}/storage/whisper
LINE_RECEIVER_INTERFACE = 127.0.0.1
LINE_RECEIVER_PORT = {line}
PICKLE_RECEIVER_INTERFACE = 127.0.0.1
PICKLE_RECEIVER_PORT = {pickle}
CACHE_QUERY_INTERFACE = 127.0.0.1
CACHE_QUERY_PORT = {query}
ENABLE_UDP_LISTENER = False
ENABLE_TAGS = False
MAX_CACHE_SIZE = inf
MAX_CREATES_PER_MINUTE = inf
MAX_UPDATES_PER_SECOND = inf
CARBON_METRIC_INTERVAL = 0
LOG_UPDATES = False
LOG_CREATES = False
LOG_CACHE_HITS = False
LOG_CACHE_QUEUE_SORTS = False
LOG_LISTENER_CONN_SUCCESS = False
"""
_WEB_SETTINGS = """SECRET_KEY = "only-for-tests"
TIME_ZONE = "UTC"
ALLOWED_HOSTS = ["127.0.0.1"]
CONF_DIR = "{folder}"
STORAGE_DIR = "{folder}/storage"
CARBONLINK_HOSTS = ["127.0.0.1:{query}"]
CARBONLINK_RETRY_DELAY = 1
# On a busy machine, fetching every series takes longer than the default of 6 s.
FETCH_TIMEOUT = FIND_TIMEOUT = 30
"""
_WEB = """from wsgiref.simple_server import make_server
from graphite.wsgi import application
make_server("127.0.0.1", {web}, application).serve_forever()
"""


def _install(folder):
    # Graphite 1.1.10 imports modules that Python 3.12 removed.
    python = sys.executable if sys.version_info < (3, 12) else "python3.11"
    try:
        call(python, "-m", "venv", folder)
    except FileNotFoundError:
        pytest.skip("Graphite needs python3.11")
    environment = os.environ | {"GRAPHITE_NO_PREFIX": "True"}
    call(folder / "bin/pip", "install", "--quiet", *_PACKAGES, env=environment)


def install_graphite():
    return installed("graphite", _install)


class Graphite:
    def __init__(self, folder, retentions="1s:1h", web_settings=""):
        programs = install_graphite() / "bin"
        ports = {name: free_port() for name in ("line", "pickle", "query", "web")}
        self.ports, self.port = ports, ports["line"]
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://127.0.0.1:{ports['web']}"
        self.whisper = folder / "storage/whisper"
        self._pid_file = folder / "storage/carbon-cache-a.pid"
        for name in ("storage/whisper", "storage/log/webapp"):
            (folder / name).mkdir(parents=True)
        files = {
            "carbon.conf": _CARBON_CONF,
            "web_settings.py": _WEB_SETTINGS + web_settings,
            "web.py": _WEB,
            "storage-schemas.conf": f"[all]\npattern = .*\nretentions = {retentions}\n",
        }
        for name, text in files.items():
            (folder / name).write_text(text.format(folder=folder, **ports))
        environment = {
            "GRAPHITE_ROOT": folder,
            "GRAPHITE_CONF_DIR": folder,
            "GRAPHITE_STORAGE_DIR": folder / "storage",
            "GRAPHITE_SETTINGS_MODULE": "web_settings",
            "DJANGO_SETTINGS_MODULE": "graphite.settings",
            "PYTHONPATH": folder,
            "PYTHONUTF8": "1",
        }
        carbon = [
            programs / "carbon-cache.py",
            f"--config={folder}/carbon.conf",
            "--debug",
            "start",
        ]
        self.carbon = Process(
            [programs / "python", *carbon], folder / "carbon.log", env=environment
        )
        web = [programs / "python", folder / "web.py"]
        self._web = Process(web, folder / "web.log", env=environment)
        try:
            eventually(lambda: is_listening(self.port))
            # With UTF8_METRICS, graphite-web takes a minute to start.
            probe = f"{self.url}/render?target=none&format=json"
            eventually(lambda: http_get(probe)[0] == 200, 300)
        except BaseException:
            self.close()
            raise

    def close(self):
        self.carbon.kill()
        self._web.kill()

    def start_carbon_again(self):
        self._pid_file.unlink(missing_ok=True)
        self.carbon.start()
        eventually(lambda: is_listening(self.port))

    def series(self, *targets, since="-30min"):
        """{path: {time: value}}, without nulls or empty series."""
        query = urlencode(
            {"target": targets, "from": since, "format": "json", "noNullPoints": 1}, True
        )
        status, body = http_get(f"{self.url}/render?{query}")
        assert status == 200, body
        found = {
            each["target"]: {time: value for value, time in each["datapoints"] if value is not None}
            for each in json.loads(body)
        }
        return {path: points for path, points in found.items() if points}

    def finds(self, path):
        """Whether a query for exactly this path gives its series."""
        query = urlencode({"target": path, "from": "-5min", "format": "json"})
        status, body = http_get(f"{self.url}/render?{query}")
        return status == 200 and [each["target"] for each in json.loads(body)] == [path]

    def cycles(self, prefix, since="-30min"):
        """{time: {path without the prefix: value}} for everything beneath the prefix."""
        cycles = {}
        targets = (prefix + ".*" * depth for depth in range(1, 9))
        for path, points in self.series(*targets, since=since).items():
            for time, value in points.items():
                cycles.setdefault(time, {})[path.removeprefix(f"{prefix}.")] = value
        return dict(sorted(cycles.items()))
