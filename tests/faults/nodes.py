"""The Slurm load: cgroup trees of plain files, whose jobs come and go with known counters.

Each seat holds another power of two of cores, so a sum of cores tells which seats it counts.
"""

import math
import os
import shutil
import time
from dataclasses import dataclass
from itertools import count

from tests.support.trees import MIB, v2_step, write_tree

SAMPLE_SECONDS = 1
SEATS = 4
CPU_SECONDS_PER_CORE = 0.25
RSS_PER_CORE, LIMIT_PER_CORE = MIB, 4 * MIB
# It has the first seat of every node from start to end, so that a silent node always shows.
WIDE_JOB = "1"

_SCOPE = "system.slice/slurmstepd.scope"
_SITECUSTOMIZE = """import pathlib, time
_true, _skew = time.time, pathlib.Path(__file__).with_name("skew")
time.time = lambda: _true() + float(_skew.read_text())
"""


@dataclass
class NodeAllocation:
    """One job on one node, by the true clock."""

    job_id: str
    node: str
    cores: int
    start: float
    end: float = math.inf


class Node:
    def __init__(self, parent, name, number):
        self.name = name
        self.folder = parent / name
        self.root = self.folder / "cgroup"
        self.seats = [1 << (number * SEATS + seat) for seat in range(SEATS)]
        (self.root / _SCOPE).mkdir(parents=True)
        (self.folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self.set_clock(0)

    def set_clock(self, skew):
        self._skew = skew
        (self.folder / "skew.new").write_text(str(skew))
        (self.folder / "skew.new").replace(self.folder / "skew")

    def begin(self, job_id, cores):
        job = f"job_{job_id}"
        figures = {"cpu": cores * CPU_SECONDS_PER_CORE, "rss": cores * RSS_PER_CORE, "pids": [2]}
        limits = {"cpus": f"0-{cores - 1}", "limit": cores * LIMIT_PER_CORE}
        write_tree(self.folder, v2_step(job, **figures, **limits))
        now = time.time()
        for folder in (job, f"{job}/step_0"):
            os.utime(self.folder / folder, (now + self._skew,) * 2)
        (self.folder / job).rename(self.root / _SCOPE / job)
        return NodeAllocation(job_id, self.name, cores, now)

    def end(self, allocation):
        allocation.end = time.time()
        shutil.rmtree(self.root / _SCOPE / f"job_{allocation.job_id}")


class SlurmLoad:
    def __init__(self, nodes, random, was_sampled):
        self.allocations = [node.begin(WIDE_JOB, node.seats[0]) for node in nodes]
        self._nodes = {node.name: node for node in nodes}
        self._random = random
        self._was_sampled = was_sampled
        self._ids = map(str, count(2))
        self._seated = {}
        self._due = {(node, cores): 0 for node in nodes for cores in node.seats[1:]}

    def advance(self):
        for (node, cores), due in self._due.items():
            allocation = self._seated.get(cores)
            # No watcher can know of a job that began and ended while it was dead.
            if time.time() < due or (allocation and not self._was_sampled(allocation)):
                continue
            if allocation:
                node.end(self._seated.pop(cores))
            else:
                self._seated[cores] = node.begin(next(self._ids), cores)
                self.allocations.append(self._seated[cores])
            self._due[node, cores] = time.time() + self._random.uniform(3, 25)

    def are_all_sampled(self):
        return all(map(self._was_sampled, self.allocations))

    def end_all(self):
        for allocation in self.allocations:
            if allocation.end == math.inf:
                self._nodes[allocation.node].end(allocation)
