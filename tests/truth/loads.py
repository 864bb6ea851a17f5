"""The known loads. Each has an account of its own, so that an account's series are one job's."""

from typing import NamedTuple

SITE = "lab"
HOME, AWAY = "home", "away"
AP1, AP2, AP3, AP4 = (f"ap{number}@example.org" for number in range(1, 5))
SCHEDDS = {HOME: (AP1, AP2), AWAY: (AP3, AP4)}
HOSTS = {HOME: "node1.example.org", AWAY: "node2.example.org"}
OWNER = "nobody"
PARENT_GROUP = "lab"


class Run(NamedTuple):
    """One start of a job. It lasts to the end without `seconds`, which `--minutes` scales."""

    share: float
    mib: int
    seconds: float = 0
    exit_code: int = 0


class Load(NamedTuple):
    name: str
    runs: tuple[Run, ...]
    cores: int = 1
    memory_mib: int = 512
    schedd: str = AP1
    # The pool whose machine it asks for. None matches no machine.
    pool: str | None = HOME
    # More lines of its submit file.
    commands: str = ""
    count: int = 1

    @property
    def account(self):
        return f"{PARENT_GROUP}.{self.name}"


_SLEEP = (Run(0, 10),)
JOBS = (
    Load("busy", (Run(1, 100),), memory_mib=1024),
    Load("tenth", (Run(0.1, 60),), commands="log_xml = true"),
    Load("sleeping", (Run(0, 30),), cores=4, memory_mib=2048, schedd=AP2),
    # Its runs differ, so that a figure that is left over from the first is wrong for the second.
    Load("evicted", (Run(0.02, 150), Run(0.08, 40))),
    Load("held", (Run(0.05, 20),)),
    # It takes all the memory of a partitionable slot, and so strands the other CPUs.
    Load("flocked", (Run(0.06, 80),), cores=2, memory_mib=4096, pool=AWAY),
    Load("native", (Run(0.02, 20, 500),), schedd=AP3, pool=AWAY),
    Load("parked", _SLEEP, commands="hold = true", schedd=AP2),
    Load("unmatched", _SLEEP, pool=None, commands="max_idle = 2", count=5),
)
# In their order. The second fails once. Each try can wait five minutes for its slot.
DAG_NODES = (
    Load("first", (Run(0.05, 10, 70),)),
    Load("retried", (Run(0.08, 50, 150, exit_code=7), Run(0.02, 20, 240))),
    Load("last", (Run(0.05, 10, 70),)),
)
LOADS = {load.name: load for load in (*JOBS, *DAG_NODES)}
# What is done to a job when its first run is so many seconds old.
INTERRUPTIONS = {"evicted": (96, "condor_vacate_job"), "held": (400, "condor_hold")}
