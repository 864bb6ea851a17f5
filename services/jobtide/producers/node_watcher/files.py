"""Reading a cgroup's files. One that is missing, empty or vanishes gives None."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jobtide.events import TaskCounters
from jobtide.producers.node_watcher.layout import Tree, subfolders

# v1 says 9223372036854771712, or a little less with larger pages.
_UNLIMITED = 1 << 62
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_RANGE = re.compile(rb"(\d{1,5})(?:-(\d{1,5}))?")

Cpu = tuple[float | None, float | None, float | None]
Memory = tuple[int | None, int | None, int | None, int | None, int | None, int | None]
_NO_CPU: Cpu = (None,) * 3
_NO_MEMORY: Memory = (None,) * 6


class Counters(NamedTuple):
    cpu_seconds: float | None = None
    user_cpu_seconds: float | None = None
    system_cpu_seconds: float | None = None
    rss_bytes: int | None = None
    memory_bytes: int | None = None
    memory_peak_bytes: int | None = None
    virtual_bytes: int | None = None
    major_faults: int | None = None
    oom_kills: int | None = None

    def over(self, older: "Counters") -> "Counters":
        """With the older value wherever this one is unknown."""
        if None not in self:
            return self
        return Counters._make(b if a is None else a for a, b in zip(self, older, strict=True))


def read(path: str, size: int = 8192) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, size)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def _number(text: bytes) -> int | None:
    try:
        value = int(text)
    except ValueError:
        return None
    return value if 0 <= value < _UNLIMITED else None


def _field(text: bytes, label: bytes) -> int | None:
    """`label` is a line's first word, with a line break before it and a space after."""
    start = text.find(label)
    if start < 0 and not text.startswith(label[1:]):
        return None
    start += len(label)
    return _number(text[start : start + 24].partition(b"\n")[0])


def _scaled(value: int | None, per_second: float) -> float | None:
    return None if value is None else value / per_second


def _cpu(tree: Tree, folder: str) -> Cpu:
    path = tree.path("cpuacct", folder)
    if tree.is_v2:
        stat = read(f"{path}/cpu.stat")
        return (
            _scaled(_field(stat, b"\nusage_usec "), 1e6),
            _scaled(_field(stat, b"\nuser_usec "), 1e6),
            _scaled(_field(stat, b"\nsystem_usec "), 1e6),
        )
    total = _scaled(_number(read(f"{path}/cpuacct.usage")), 1e9)
    stat = read(f"{path}/cpuacct.stat")
    user, system = _field(stat, b"\nuser "), _field(stat, b"\nsystem ")
    return total, _scaled(user, _TICKS_PER_SECOND), _scaled(system, _TICKS_PER_SECOND)


def _memory(tree: Tree, folder: str) -> Memory:
    path = f"{tree.path('memory', folder)}/memory."
    if tree.is_v2:
        kills = _field(read(path + "events"), b"\noom_kill ")
        stat = read(path + "stat")
        rss, cache = _field(stat, b"\nanon "), _field(stat, b"\nfile ")
        swap, faults = _number(read(path + "swap.current")), _field(stat, b"\npgmajfault ")
        used, peak = _number(read(path + "current")), _number(read(path + "peak"))
    else:
        kills = _field(read(path + "oom_control"), b"\noom_kill ")
        stat = read(path + "stat")
        rss, cache = _field(stat, b"\ntotal_rss "), _field(stat, b"\ntotal_cache ")
        swap, faults = _field(stat, b"\ntotal_swap "), _field(stat, b"\ntotal_pgmajfault ")
        used = _number(read(path + "usage_in_bytes"))
        peak = _number(read(path + "max_usage_in_bytes"))
    # Without swap accounting the kernel has no figure for swap.
    virtual = None if rss is None or cache is None else rss + cache + (swap or 0)
    return rss, used, peak, virtual, faults, kills


def counters(tree: Tree, folder: str) -> Counters:
    return Counters(*_cpu(tree, folder), *_memory(tree, folder))


def task_folders(tree: Tree, controller: str, step_folder: str) -> dict[int, str]:
    parent = f"{step_folder}/user" if tree.is_v2 else step_folder
    names = subfolders(tree.path(controller, parent))
    numbered = [name for name in names if name.startswith("task_") and name[5:].isdecimal()]
    return dict(sorted((int(name[5:]), f"{parent}/{name}") for name in numbered))


def tasks(tree: Tree, step_folder: str) -> tuple[TaskCounters, ...]:
    """The step's tasks that hold or held processes.

    Before 23.11, beyond a step's first node, Slurm puts ranks 2 and 3 into task_0 and task_1 and
    leaves task_2 and task_3 empty: on v2 in everything, on v1 in the memory controller alone.
    """
    of_cpu = task_folders(tree, "cpuacct", step_folder)
    of_memory = of_cpu if tree.is_v2 else task_folders(tree, "memory", step_folder)
    cpus = {n: _cpu(tree, folder) for n, folder in of_cpu.items()}
    memories = {n: _memory(tree, folder) for n, folder in of_memory.items()}
    by_cpu = [n for n in cpus if cpus[n][0] or pids(tree.path("cpuacct", of_cpu[n]))]
    by_memory = [n for n in memories if any(memories[n]) or pids(tree.path("memory", of_memory[n]))]
    if not tree.is_v2 and len(by_cpu) == len(by_memory):
        rows = list(zip(by_cpu, by_cpu, by_memory, strict=True))
    else:
        used = sorted({*by_cpu, *by_memory})
        empty = [n for n in of_memory if n not in used]
        is_misnumbered = len(empty) == len(used) and used == list(range(len(used)))
        rows = list(zip(empty if is_misnumbered else used, used, used, strict=True))
    return tuple(
        TaskCounters(
            task=rank, **Counters(*cpus.get(c, _NO_CPU), *memories.get(m, _NO_MEMORY))._asdict()
        )
        for rank, c, m in rows
    )


def limits(tree: Tree, folder: str, is_step: bool) -> dict[str, Any]:
    """The fields of a CgroupStart that the files tell."""
    if tree.is_v2 and is_step:
        folder += "/user"
    hard, soft = ("max", "high") if tree.is_v2 else ("limit_in_bytes", "soft_limit_in_bytes")
    cpuset, memory = tree.path("cpuset", folder), tree.path("memory", folder)
    devices = read(f"{tree.path('devices', folder)}/devices.list").decode(errors="replace")
    return {
        # Not the effective set: that of an unconstrained job is the whole node.
        "cpus": _ranges(read(f"{cpuset}/cpuset.cpus")),
        "mems": _ranges(read(f"{cpuset}/cpuset.mems")),
        "memory_limit_bytes": _number(read(f"{memory}/memory.{hard}")),
        "memory_soft_limit_bytes": _number(read(f"{memory}/memory.{soft}")),
        "devices": tuple(devices.splitlines()) or None,
    }


def _ranges(text: bytes) -> tuple[int, ...] | None:
    found = _RANGE.findall(text)
    return tuple(n for low, high in found for n in range(int(low), int(high or low) + 1)) or None


def pids(path: str) -> list[int]:
    return [int(word) for word in read(f"{path}/cgroup.procs").split()[:500] if word.isdigit()]


def pids_beneath(path: str) -> Iterator[int]:
    waiting = [path]
    while waiting:
        path = waiting.pop()
        yield from pids(path)
        waiting += [f"{path}/{name}" for name in subfolders(path)]


def is_populated(tree: Tree, folder: str) -> bool:
    if tree.is_v2 and (events := read(f"{tree.path('memory', folder)}/cgroup.events")):
        return _field(events, b"\npopulated ") == 1
    return any(any(pids_beneath(f"{base}/{folder}")) for base in tree.listed)


def inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def made_at(path: str) -> float | None:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return None
