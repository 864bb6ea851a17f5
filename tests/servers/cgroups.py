"""Real v1 cgroups, beneath our own."""

import contextlib
import os
import uuid
from pathlib import Path

import pytest

from tests.servers import HERE
from tests.support import eventually

CONTROLLERS = ("cpuacct", "cpuset", "memory", "devices", "freezer")


def make_cgroup(path):
    path.mkdir()
    # A new v1 cpuset is empty, and takes no process.
    for name in ("cpuset.cpus", "cpuset.mems"):
        if (path / name).exists():
            (path / name).write_text((path.parent / name).read_text())


class OwnCgroups:
    def __init__(self):
        if os.getuid() != 0 or not Path("/sys/fs/cgroup/freezer").is_dir():
            pytest.skip("real cgroups need root and the v1 controllers")
        lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines())
        own = {name: path for _, names, path in lines for name in names.split(",")}
        name = f"jobtide-test-{uuid.uuid4().hex[:8]}"
        self.folders = {c: Path(f"/sys/fs/cgroup/{c}{own[c]}", name) for c in CONTROLLERS}
        for folder in self.folders.values():
            make_cgroup(folder)

    def launcher(self, name):
        """A command that runs another with a cgroup beneath ours as the root of all it can see."""
        for folder in self.folders.values():
            make_cgroup(folder / name)
        folders = ":".join(f"{controller}={f / name}" for controller, f in self.folders.items())
        return ["bash", str(HERE / "private-cgroups.sh"), folders]

    def close(self):
        def remove():
            # A suspended job is frozen, and cannot end until it is thawed.
            for folder, _, _ in os.walk(self.folders["freezer"]):
                with contextlib.suppress(OSError):
                    Path(folder, "freezer.state").write_text("THAWED")
            for top in self.folders.values():
                for folder, _, _ in os.walk(top, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(folder)
            return not any(top.exists() for top in self.folders.values())

        eventually(remove)
