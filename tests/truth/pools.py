"""Two real pools that run as root with HTCondor's default intervals. One flocks to the other."""

import json
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path
from subprocess import CalledProcessError

from tests.servers import call, scratch
from tests.servers.cgroups import OwnCgroups
from tests.servers.condor import STABLE, CondorPool
from tests.truth.loads import (
    AP1,
    AWAY,
    DAG_NODES,
    HOME,
    HOSTS,
    INTERRUPTIONS,
    JOBS,
    LOADS,
    PARENT_GROUP,
    SCHEDDS,
)

_CONFIG = """
CONDOR_IDS = 65534.65534
BASE_CGROUP = htcondor
TRUST_UID_DOMAIN = true
NETWORK_HOSTNAME = {host}
SCHEDD_NAME = {schedds[0]}
SECOND.SCHEDD_NAME = {schedds[1]}
EVENT_LOG = $(LOG)/EventLog
SECOND.EVENT_LOG = $(LOG)/SecondEventLog
EVENT_LOG_JOB_AD_INFORMATION_ATTRS = GlobalJobId, Owner, Cmd, DAGManJobId, TotalSubmitProcs
DAGMAN_USE_STRICT = 0
# A partitionable slot is matched once a negotiation cycle, so one would start a job a minute.
NUM_CPUS = 32
NUM_SLOTS_TYPE_1 = 8
SLOT_TYPE_1 = cpus=4, memory=4096
SLOT_TYPE_1_PARTITIONABLE = true
"""
_GROUPS = "".join(
    [
        f"GROUP_NAMES = {PARENT_GROUP}, {', '.join(each.account for each in LOADS.values())}\n",
        f"GROUP_QUOTA_{PARENT_GROUP} = 32\nGROUP_ACCEPT_SURPLUS = true\n",
        *(f"GROUP_QUOTA_{each.account} = {each.cores}\n" for each in LOADS.values()),
    ]
)
_SUBMIT = """executable = /usr/bin/python3
transfer_executable = false
should_transfer_files = no
arguments = -S {folder}/load.py {load.name} {runs}
request_cpus = {load.cores}
request_memory = {load.memory_mib}
requirements = Machine == "{host}"
accounting_group = {load.account}
log = {folder}/{load.name}.log
{load.commands}
queue {load.count}
"""


class Pools:
    def __init__(self, stack, suite, scale):
        """`stack` ends the pools. `scale` shortens the loads' times."""
        self._scale = scale
        self._cgroups = stack.enter_context(closing(OwnCgroups()))
        self.folder = stack.enter_context(scratch())
        shutil.copy(Path(__file__).with_name("load.py"), self.folder)
        call("chown", "-R", "nobody", self.folder)
        # 23.9 offers another pool's collector on its own host the session of its own master.
        security = "SEC_USE_FAMILY_SESSION = false\n" if suite == STABLE else ""
        away = self._start(stack, suite, AWAY, f"{security}FLOCK_FROM = 127.0.0.1\n")
        home = self._start(stack, suite, HOME, f"{security}FLOCK_TO = {away.address}\n{_GROUPS}")
        # The pool that is flocked to comes first, which must not make it the schedd's home.
        self.by_name = {AWAY: away, HOME: home}
        self._interruptions = dict(INTERRUPTIONS)
        self.dag_cluster = None

    def _start(self, stack, suite, name, more):
        config = _CONFIG.format(host=HOSTS[name], schedds=SCHEDDS[name]) + more
        folder, launcher = stack.enter_context(scratch()), self._cgroups.launcher(name)
        pool = CondorPool(folder, config, launcher, suite, is_fast=False)
        return stack.enter_context(closing(pool))

    def _schedds(self):
        return [(pool, schedd) for name, pool in self.by_name.items() for schedd in SCHEDDS[name]]

    def _submit_file(self, load):
        runs = [run._replace(seconds=run.seconds * self._scale) for run in load.runs]
        text = _SUBMIT.format(
            folder=self.folder,
            load=load,
            runs=" ".join(":".join(map(str, run)) for run in runs),
            host=HOSTS.get(load.pool, "none.example.org"),
        )
        file = self.folder / f"{load.name}.sub"
        file.write_text(text)
        return file

    def submit(self):
        pools = {schedd: pool for pool, schedd in self._schedds()}
        for load in JOBS:
            file = self._submit_file(load)
            pools[load.schedd].run("condor_submit", "-name", load.schedd, file)
        names = [node.name for node in DAG_NODES]
        lines = [f"JOB {node.name} {self._submit_file(node)}" for node in DAG_NODES]
        lines += [f"PARENT {names[n]} CHILD {names[n + 1]}" for n in range(len(names) - 1)]
        dag = self.folder / "nodes.dag"
        dag.write_text("\n".join([*lines, "RETRY retried 1\n"]))
        answer = pools[AP1].run("condor_submit_dag", dag)
        self.dag_cluster = int(answer.split("cluster ")[1].partition(".")[0])

    def interrupt_when_due(self):
        home = self.by_name[HOME]
        for name, (age, command) in list(self._interruptions.items()):
            log = self.folder / f"{name}.0.load"
            words = log.read_text().split() if log.exists() else []
            if words and time.time() > float(words[0]) + age * self._scale:
                (ad,) = home.queue(f'AcctGroup == "{LOADS[name].account}"')
                home.run(command, "-name", AP1, ad["ClusterId"])
                del self._interruptions[name]

    def end_jobs(self):
        """Let the running jobs complete, and remove those that wait. The DAG runs to its end."""
        (self.folder / "stop").touch()
        waiting = "JobStatus == 5 || JobStatus == 1 && DAGManJobId is undefined"
        for pool, schedd in self._schedds():
            for ad in json.loads(self._ask(pool, "condor_q", schedd, "-all", "-const", waiting)):
                # Removing a factory's cluster has removed its other jobs too.
                with suppress(CalledProcessError):
                    pool.run("condor_rm", "-name", schedd, ad["ClusterId"])

    @staticmethod
    def _ask(pool, command, schedd, *arguments):
        return pool.run(command, "-name", schedd, "-json", *arguments) or "[]"

    def read(self):
        """What HTCondor's own tools say now."""
        reading = {"began": time.time(), "status": {}, "userprio": {}, "queue": {}, "factories": {}}
        for name, pool in self.by_name.items():
            reading["status"][name] = json.loads(pool.run("condor_status", "-any", "-json"))
            reading["userprio"][name] = pool.run(
                "condor_userprio", "-allusers", "-long", "-modular"
            )
        for pool, schedd in self._schedds():
            reading["queue"][schedd] = json.loads(self._ask(pool, "condor_q", schedd, "-all"))
        factories = self._ask(self.by_name[HOME], "condor_q", AP1, "-all", "-factory")
        reading["factories"][AP1] = json.loads(factories)
        return reading | {"ended": time.time()}

    def history(self):
        return {schedd: pool.history(schedd) for pool, schedd in self._schedds()}

    def save_logs(self, into):
        """Copy the loads' own logs, and every job event log."""
        for name in ("loads", "logs"):
            (into / name).mkdir(exist_ok=True)
        for file in self.folder.glob("*.load"):
            shutil.copy(file, into / "loads")
        for file in self.folder.glob("*.log"):
            shutil.copy(file, into / "logs")
        for name, pool in self.by_name.items():
            for file in pool.folder.glob("log/*EventLog"):
                shutil.copy(file, into / "logs" / f"{name}-{file.name}.log")
