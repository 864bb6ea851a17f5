"""Real servers for the tests, on loopback. They are installed once, outside the checkout."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# HTCondor's daemons drop root, so this cannot be beneath root's home.
CACHE = Path(os.environ.get("TEST_SERVERS", f"/var/tmp/jobtide-test-servers-{os.getuid()}"))


def need(server, *programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{server} needs {', '.join(missing)}")


def installed(name, install):
    """The folder that `install` fills, once for all test processes. Skips if it cannot."""
    CACHE.mkdir(parents=True, exist_ok=True)
    if CACHE.stat().st_uid != os.getuid():
        pytest.fail(f"{CACHE} is another user's; set TEST_SERVERS to a folder of your own")
    folder = CACHE / name
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                install(folder)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot install {name}: {(error.stdout + error.stderr)[-600:]}")
            (folder / ".ready").touch()
    return folder


def call(*command, **options):
    command = list(map(str, command))
    return subprocess.run(
        command, check=True, capture_output=True, errors="replace", **options
    ).stdout


@contextlib.contextmanager
def scratch():
    """A short path that other users can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="jobtide-", ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


class Process:
    """A child that can be ended and started again."""

    def __init__(self, command, log, **options):
        self.command = list(map(str, command))
        self.log = log
        self._options = options
        self.start()

    def start(self):
        with open(self.log, "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.child = subprocess.Popen(self.command, **streams | self._options)

    def is_running(self):
        return self.child.poll() is None

    def stop(self, how=signal.SIGTERM):
        self.child.send_signal(how)
        try:
            return self.child.wait(40)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self):
        self.child.kill()
        self.child.wait()

    def output(self):
        return self.log.read_text(errors="replace")
