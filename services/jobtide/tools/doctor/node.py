"""This machine: the schedulers' cgroups, and the state directory."""

import os
from collections.abc import Iterator

from jobtide.producers.node_watcher.layout import discover
from jobtide.runtime.settings import Settings
from jobtide.runtime.state import state_folder
from jobtide.tools.doctor.verdict import Verdict, warning


def check_cgroups(settings: Settings) -> Iterator[Verdict]:
    root = settings.nodes.cgroup_root
    trees, _ = discover(root, settings.nodes.condor_cgroup)
    if not trees:
        remedy = "They appear with the first job. If one has run, check nodes.cgroup_root."
        yield Verdict(f"no Slurm or HTCondor cgroups beneath {root}", remedy)
    for tree in trees:
        needs_root = tree.scheduler == "htcondor" and os.geteuid() != 0
        remedy = "Run the watcher as root, so that it can tell which job a cgroup holds."
        yield Verdict(f"{tree.scheduler} cgroups in {tree.name}", remedy if needs_root else None)


def check_state(settings: Settings, is_required: bool) -> Iterator[Verdict]:
    """Where state is not required, it is only a backlog, which can be in memory."""
    folder = state_folder(settings.state_directory).absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield Verdict(f"state can be kept in {folder}")
        return
    remedy = "Set state_directory to a folder that can."
    if is_required:
        yield Verdict(f"{nearest} cannot be written", remedy)
    else:
        yield warning(f"{nearest} cannot be written, so no backlog outlives a restart", remedy)
