"""Real two-node Slurm on cgroup v1, in network, process and mount namespaces of its own."""

import contextlib
import ctypes
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.servers import HERE, Process, call, need
from tests.servers.cgroups import OwnCgroups
from tests.support import eventually

NODES = ("node01", "node02")
AS_NOBODY = ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"]

_CONF = """ClusterName=test
SlurmctldHost=ctl(127.0.0.1)
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/slurmd-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/cgroup
JobAcctGatherFrequency=task=1
PrologFlags=Contain
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
DefMemPerCPU=200
MpiDefault=none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
MailProg=/bin/true
ReturnToService=2
GresTypes=gpu
NodeName=node01 NodeAddr=127.0.0.1 Port=17001 CPUs={cpus} RealMemory=2000 Gres=gpu:2
NodeName=node02 NodeAddr=127.0.0.1 Port=17002 CPUs={cpus} RealMemory=2000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
"""
_CGROUP_CONF = """CgroupPlugin=cgroup/v1
ConstrainCores=yes
ConstrainRAMSpace=yes
ConstrainSwapSpace=yes
ConstrainDevices=yes
"""
_INIT = """
ip link set lo up; hostname ctl
# Without a second address, glibc takes the host to have no IPv4.
ip addr add 127.0.0.2/8 dev lo
mount -t tmpfs -o mode=755 tmpfs /run; mkdir -m 755 /run/munge
echo 127.0.0.1 localhost ctl node01 node02 > /run/hosts; mount --bind /run/hosts /etc/hosts
# Never opened: they only give the devices cgroup something to allow.
mknod /run/fakegpu0 c 195 0; mknod /run/fakegpu1 c 195 1
(umask 077; head -c 128 /dev/urandom > /run/munge/key)
munged --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
slurmctld -D -c &
{slurmds}
touch ready; wait
"""


def _children(pid):
    return call("pgrep", "-P", pid).split()


class SlurmCluster:
    def __init__(self, folder):
        need("Slurm", "slurmd", "slurmctld", "srun", "munged", "ip", "pgrep", "perl")
        self._cgroups = OwnCgroups()
        self.folder = folder
        self.work = folder / "work"
        for name in ("state", "work"):
            (folder / name).mkdir()
        self.work.chmod(0o1777)
        shutil.copy(HERE / "load.pl", self.work)
        (folder / "slurm.conf").write_text(_CONF.format(folder=folder, cpus=os.cpu_count()))
        (folder / "cgroup.conf").write_text(_CGROUP_CONF)
        (folder / "gres.conf").write_text("Name=gpu File=/run/fakegpu[0-1]\n")
        self._environment = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "SLURM_CONF": folder / "slurm.conf",
        }
        slurmds = "\n".join(
            shlex.join([*self._cgroups.launcher(node), "unshare", "--uts", "sh", "-c"])
            + f" 'hostname {node}; exec slurmd -D -N {node}' &"
            for node in NODES
        )
        unshare = "unshare --net --pid --mount --uts --fork --kill-child --mount-proc"
        command = [*unshare.split(), "bash", "-ec", _INIT.format(slurmds=slurmds)]
        self._outer = Process(command, folder / "slurm.log", env=self._environment, cwd=folder)
        try:
            eventually((folder / "ready").exists)
            (self._init,) = _children(self._outer.child.pid)
            eventually(self._has_idle_nodes)
        except BaseException:
            print(self._outer.output())
            self.close()
            raise

    def _has_idle_nodes(self):
        with contextlib.suppress(subprocess.CalledProcessError):
            return self.run("sinfo", "-h", "-t", "idle", "-o", "%D").strip() == "2"

    def close(self):
        # The end of the namespace's first process ends all the others.
        self._outer.kill()
        self._cgroups.close()

    @contextlib.contextmanager
    def network(self):
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{self._init}/ns/net") as theirs:
            assert setns(theirs.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(ours.fileno(), 0) == 0

    def on(self, node):
        """A command that runs another on that node."""
        (slurmd,) = (
            pid
            for pid in _children(self._init)
            if Path(f"/proc/{pid}/cmdline").read_text().endswith(f"-N\0{node}\0")
        )
        return ["nsenter", "-t", slurmd, "-m", "-n", "-u", "-p"]

    def run(self, *command, user=AS_NOBODY, **options):
        enter = ["nsenter", "-t", self._init, "-m", "-n", "-u", "-p", f"--wd={self.work}"]
        return call(*enter, *user, *command, env=self._environment, **options)

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", *options, input=f"#!/bin/sh\n{script}\n").strip()

    def wait_until_idle(self):
        eventually(lambda: not self.run("squeue", "-h"), 300, pause=0.5)
