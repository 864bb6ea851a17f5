"""Where Slurm and HTCondor put their cgroups, and what the folders' names say."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_READ_CONTROLLERS = ("cpuacct", "memory", "cpuset", "devices")
_OTHER_V1_MOUNTS = re.compile(
    r"(cpu|blkio|freezer|pids|systemd|unified|hugetlb|perf_event|rdma|misc|net_cls|net_prio)(,.*)?"
)
_V2_DEPTH = 4

# memory/slurm_node01
_SLURM_V1 = re.compile(r"slurm(?:_(.+))?")
# system.slice/node01_slurmstepd.scope
_SLURM_V2 = re.compile(r"(?:(.+)_)?slurmstepd\.scope")
# uid_1000/job_42/step_0/task_3, job_42/step_batch/user/task_0, s5K1KKYAYG5D00/step_0/slurm
_SLURM_PATH = re.compile(
    r"(?P<job>(?:uid_(?P<uid>\d+)/)?(?:job_(?P<id>\d+)|s[0-9A-Z]{13}))"
    r"(?:/step_(?P<step>[^/]+)(?P<within>/.*)?)?"
)
_SLURM_OWN = re.compile(r"system|slurmd|uid_\d+")
# condor_var_lib_condor_execute_slot1_1@wn1.example.org, with .slice/NAME.scope from 24.8
_CONDOR_PATH = re.compile(r"(?P<job>(?:condor_|[^/]*(?:slot\d|@))[^/]*)(?P<within>/.*)?")


class Where(NamedTuple):
    """What a path beneath a Tree belongs to."""

    job_folder: str
    job_id: str | None = None
    uid: int | None = None
    step: str | None = None
    # The rest of the path beneath the step's folder, or beneath an HTCondor job's.
    within: str = ""


@dataclass
class Tree:
    """One scheduler's folder. On v1 it exists once for each controller."""

    name: str
    scheduler: str
    is_v2: bool
    # The slurmd that it belongs to, where a host runs several.
    node: str | None
    # By controller, whether or not the folder exists.
    bases: dict[str, str]
    # The folders that exist and tell which jobs there are.
    listed: list[str] = field(default_factory=list)

    def path(self, controller: str, folder: str) -> str:
        return f"{self.bases.get(controller, os.devnull)}/{folder}"

    def locate(self, relative: str) -> Where | None:
        if self.scheduler == "htcondor":
            match = _CONDOR_PATH.fullmatch(relative)
            return Where(match["job"], within=match["within"] or "") if match else None
        if match := _SLURM_PATH.fullmatch(relative):
            uid = int(match["uid"]) if match["uid"] else None
            return Where(match["job"], match["id"], uid, match["step"], match["within"] or "")
        return None

    def walk(self, base: str) -> Iterator[tuple[str, Where | None]]:
        """Every job and step, and with None every folder that should not be there."""
        for name in subfolders(base):
            is_user = self.scheduler == "slurm" and name.startswith("uid_")
            for folder in (
                [f"{name}/{n}" for n in subfolders(f"{base}/{name}")] if is_user else [name]
            ):
                where = self.locate(folder)
                if where or not _SLURM_OWN.fullmatch(folder):
                    yield folder, where
                if where and self.scheduler == "slurm":
                    for step in subfolders(f"{base}/{folder}"):
                        is_step = step.startswith("step_") and step != "step_"
                        yield f"{folder}/{step}", where._replace(step=step[5:]) if is_step else None


def subfolders(path: str) -> list[str]:
    try:
        # Two links mean no subfolders, which saves listing dozens of files.
        if os.stat(path).st_nlink == 2:
            return []
        with os.scandir(path) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def discover(root: str, condor_base: str) -> tuple[list[Tree], list[str]]:
    """The schedulers' trees, and the folders in which new ones usually appear."""
    condor_names = (condor_base, f"{condor_base}.slice")
    # Real folders only: `cpuacct` is often a symbolic link to `cpu,cpuacct`.
    tops = subfolders(root)
    mounts = {c: f"{root}/{top}" for top in tops for c in top.split(",") if c in _READ_CONTROLLERS}
    telling = [mounts[c] for c in ("cpuacct", "memory", "cpuset") if c in mounts]
    trees = []
    for name in sorted({name for mount in telling for name in subfolders(mount)}):
        slurm = _SLURM_V1.fullmatch(name)
        if slurm or name in condor_names:
            bases = {controller: f"{mount}/{name}" for controller, mount in mounts.items()}
            tree = Tree(
                name, "slurm" if slurm else "htcondor", False, slurm[1] if slurm else None, bases
            )
            there = [path for mount in telling if os.path.isdir(path := f"{mount}/{name}")]
            tree.listed = [path for path in there if path != bases.get("cpuset")] or there
            trees.append(tree)
    level = [
        t
        for t in tops
        if f"{root}/{t}" not in mounts.values() and not _OTHER_V1_MOUNTS.fullmatch(t)
    ]
    parent_dirs = [*telling, root, *(f"{root}/{top}" for top in level if top == "system.slice")]
    for _ in range(_V2_DEPTH):
        deeper = []
        for folder in sorted(level):
            name, path = os.path.basename(folder), f"{root}/{folder}"
            slurm = _SLURM_V2.fullmatch(name)
            if slurm or name in condor_names:
                scheduler, node = ("slurm", slurm[1]) if slurm else ("htcondor", None)
                bases = dict.fromkeys(_READ_CONTROLLERS, path)
                trees.append(Tree(folder, scheduler, True, node, bases, [path]))
            else:
                deeper += [f"{folder}/{child}" for child in subfolders(path)]
        level = deeper
    return trees, parent_dirs
