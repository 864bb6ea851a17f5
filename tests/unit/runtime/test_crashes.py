import subprocess
import sys

import pytest

from jobtide.runtime.http import Response, serve
from tests.support import free_port, http_get
from tests.support.hung import hung_addresses


def with_a_fault(fault, *arguments):
    """Run the command after the Python statements in `fault`."""
    script = f"{fault}\nfrom jobtide.cli.main import main\nmain()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def raising(module, method, error="ZeroDivisionError('a\\x1b[2J\\nb')"):
    return f"import {module} as module\ndef fail(*_): raise {error}\nmodule.{method} = fail"


WATCHER = ["node-watcher", "--cluster", "hpc"]
DEMO = ["--demo", "--print"]


@pytest.mark.parametrize(
    ("module", "method", "arguments"),
    [
        ("jobtide.bus.spool", "Spool.keep_delivering", WATCHER),
        ("watchdog.observers.api", "BaseObserver.dispatch_events", WATCHER),
        ("watchdog.observers.inotify", "InotifyEmitter.queue_events", WATCHER),
        (
            "jobtide.sources.simulator.source",
            "SimulatedSource.read_history",
            ["history-poller", *DEMO],
        ),
        ("socketserver", "BaseServer.serve_forever", ["slot-poller", *DEMO]),
        ("socketserver", "BaseServer.serve_forever", ["run", "--demo"]),
    ],
)
def test_a_dead_thread_ends_its_service(module, method, arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("JOBTIDE_STATE_DIRECTORY", str(tmp_path))
    with hung_addresses(1) as (kafka,):
        if arguments is WATCHER:
            arguments = [*arguments, "--cgroup-root", tmp_path, "--kafka", kafka]
        health = f"127.0.0.1:{free_port()}"
        result = with_a_fault(raising(module, method), *arguments, "--health", health)
    assert result.returncode == 1
    assert "has died, so the process ends" in result.stderr
    assert "ZeroDivisionError: a\\x1b[2J\n  b" in result.stderr


def test_a_dead_thread_does_not_end_a_wrapped_job_or_its_report(tmp_path):
    fault = """
import threading
import jobtide.producers.wrapper.reporting as module
send, first = module._send, threading.main_thread
module._send = lambda *a: send(*a) if threading.current_thread() is first() else 1 / 0
"""
    job = ["sh", "-c", "sleep 1; echo done; exit 3"]
    result = with_a_fault(fault, "wrap", "--events", tmp_path / "events", "--", *job)
    assert (result.returncode, result.stdout, result.stderr) == (3, "done\n", "")
    assert '"failed"' in (tmp_path / "events").read_text()


def test_a_request_that_fails_is_a_500_and_the_server_goes_on(caplog):
    port = serve("127.0.0.1", 0, lambda path: Response(200, "text/plain", b"%d" % int(path[1:])))
    assert http_get(f"http://127.0.0.1:{port}/x")[0] == 500
    assert http_get(f"http://127.0.0.1:{port}/7") == (200, "7")
    assert "cannot answer /x" in caplog.text
