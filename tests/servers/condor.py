"""A real HTCondor pool with the schedds ap1@example.org and ap2@example.org."""

import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
from pathlib import Path

from tests.servers import HERE, Process, call, installed, need
from tests.support import eventually, free_port

AP1, AP2 = "ap1@example.org", "ap2@example.org"
# Debian suites: the first has HTCondor 23.9, and the second its current release.
STABLE, CURRENT = "trixie", "sid"


class CondorPool:
    def __init__(self, folder, config="", launcher=None, suite=STABLE, is_fast=True):
        """Called as root, it runs as nobody, unless a `launcher` command keeps the daemons root."""
        need("HTCondor", "apt-get", "dpkg-deb")
        script = HERE / "install-condor.sh"
        root = installed(f"condor-{suite}", lambda into: call("bash", script, into, suite))
        self.folder = folder
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        for name in ("log", "spool", "spool2", "execute", "lock", "run"):
            (folder / name).mkdir()
        shutil.copy(HERE / "burn.sh", folder)
        (folder / "condor_config").write_text(
            f"ROOT = {root}\nLOCAL_DIR = {folder}\nPORT = {self.port}\n"
            + (HERE / "condor_config").read_text()
            + ((HERE / "condor_config.fast").read_text() if is_fast else "")
            + config
        )
        path = f"{root}/usr/bin:{root}/usr/sbin:/usr/bin:/bin:/usr/sbin"
        environment = {"HOME": folder, "CONDOR_CONFIG": folder / "condor_config", "PATH": path}
        self._as_daemon = self._as_user = {"env": environment, "cwd": folder}
        self.user = pwd.getpwuid(os.getuid()).pw_name
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.user = "nobody"
            call("chown", "-R", "nobody", folder)
            self._as_user = self._as_user | {"user": nobody.pw_uid, "group": nobody.pw_gid}
        options = self._as_daemon if launcher else self._as_user
        master = [*(launcher or ()), "condor_master", "-f"]
        self.master = Process(master, folder / "master.out", **options)
        try:
            eventually(lambda: self._count("-schedd") == 2 and self._count("-startd"))
        except BaseException:
            self.close()
            raise

    def _count(self, kind):
        with contextlib.suppress(subprocess.CalledProcessError):
            return len(self.run("condor_status", kind, "-af", "Name").split())

    def close(self):
        self.master.stop(signal.SIGQUIT)

    def run(self, *command, **options):
        return call(*command, **self._as_user, **options)

    def submit(self, arguments="0", schedd=AP1, count=1, **commands):
        """Queue burn.sh, or another `executable`. Returns the cluster."""
        commands = {"executable": self.folder / "burn.sh", "arguments": arguments} | commands
        text = "".join(
            f"{name.replace('MY_', 'MY.')} = {value}\n" for name, value in commands.items()
        )
        answer = self.run(
            "condor_submit", "-name", schedd, "-terse", input=f"{text}queue {count}\n"
        )
        return int(answer.partition(".")[0])

    def queue(self, constraint="true", schedd=AP1):
        answer = self.run("condor_q", "-name", schedd, "-all", "-json", "-constraint", constraint)
        return json.loads(answer or "[]")

    def history(self, schedd=AP1):
        return json.loads(self.run("condor_history", "-name", schedd, "-json") or "[]")

    def busy_slots(self):
        return len(
            self.run(
                "condor_status", "-constraint", "GlobalJobId =!= undefined", "-af", "Name"
            ).split()
        )

    def clear(self):
        for schedd in (AP1, AP2):
            with contextlib.suppress(subprocess.CalledProcessError):
                self.run("condor_rm", "-name", schedd, "-all")
        eventually(lambda: not (self.queue() or self.queue(schedd=AP2) or self.busy_slots()))

    def pid(self, log):
        """Of the daemon of this pool that writes `log`: CollectorLog, SchedLog or SecondLog."""
        return int(re.findall(r"\*\* PID = (\d+)", Path(self.folder, "log", log).read_text())[-1])

    @contextlib.contextmanager
    def stopped(self, log):
        """Hang the daemon that writes `log`."""
        pid = self.pid(log)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
