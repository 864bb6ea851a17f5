"""Reading a cgroup's files. A figure whose file is missing, empty or odd is None."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from jobtide.events import TaskCounters
from jobtide.events.field_types import MAX_COUNT, MAX_ITEMS
from jobtide.producers.node_watcher.layout import Tree, subfolders

# Of micro- or nanoseconds. Other numbers end at MAX_COUNT, far below v1's figure for no limit.
_MAX_CPU_TIME = 1 << 62
# Kills are summed over tasks and steps.
_MAX_KILLS = 10**9
_MAX_RANK_DIGITS = 9
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_RANGE = re.compile(rb"(\d{1,5})(?:-(\d{1,5}))?")
_MAX_PIDS = 500
_CUMULATIVE = ("cpu_seconds", "user_cpu_seconds", "system_cpu_seconds", "major_faults", "oom_kills")


class _CpuCounters(Struct, gc=False):
    total_seconds: float | None = None
    user_seconds: float | None = None
    system_seconds: float | None = None


class _MemoryCounters(Struct, gc=False):
    rss_bytes: int | None = None
    used_bytes: int | None = None
    peak_bytes: int | None = None
    virtual_bytes: int | None = None
    major_faults: int | None = None
    oom_kills: int | None = None

    def shows_use(self) -> bool:
        return any(astuple(self))


class Limits(Struct):
    """What a cgroup may use. A field is None where there is no limit."""

    cpus: tuple[int, ...] | None
    mems: tuple[int, ...] | None
    memory_limit_bytes: int | None
    memory_soft_limit_bytes: int | None
    devices: tuple[str, ...] | None


class Counters(NamedTuple):
    """One reading of a cgroup. The spool stores it as an array, so the fields cannot change."""

    cpu_seconds: float | None = None
    user_cpu_seconds: float | None = None
    system_cpu_seconds: float | None = None
    rss_bytes: int | None = None
    memory_bytes: int | None = None
    memory_peak_bytes: int | None = None
    virtual_bytes: int | None = None
    major_faults: int | None = None
    oom_kills: int | None = None

    def since(self, baseline: "Counters") -> "Counters":
        """What was counted after `baseline`. A peak is known only if it was reached since."""

        def gain(name: str) -> Any:
            now, before = getattr(self, name), getattr(baseline, name)
            return None if now is None else max(now - (before or 0), 0)

        has_new_peak = bool(gain("memory_peak_bytes"))
        return self._replace(
            **{name: gain(name) for name in _CUMULATIVE},
            memory_peak_bytes=self.memory_peak_bytes if has_new_peak else None,
        )

    def added_to(self, baseline: "Counters | None") -> "Counters":
        """The reverse of `since`: the reading as the kernel gave it."""
        if baseline is None:
            return self
        sums: dict[str, Any] = {
            name: (getattr(self, name) or 0) + (getattr(baseline, name) or 0)
            for name in _CUMULATIVE
        }
        peak = self.memory_peak_bytes or baseline.memory_peak_bytes
        return self._replace(**sums, memory_peak_bytes=peak)

    def filled_from(self, older: "Counters") -> "Counters":
        """This reading, with the older value wherever its own is unknown."""
        if None not in self:
            return self
        pairs = zip(self, older, strict=True)
        return Counters._make(old if new is None else new for new, old in pairs)


def read(path: str, size: int = 8192) -> bytes:
    """The start of a file, or nothing if it cannot be read."""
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


def _number(text: bytes, most: int = MAX_COUNT) -> int | None:
    try:
        value = int(text)
    except ValueError:
        return None
    return value if 0 <= value <= most else None


def _field(text: bytes, label: bytes, most: int = MAX_COUNT) -> int | None:
    """The number on one line of a flat-keyed file, such as `cpu.stat`.

    `label` is the key, with a line break before it and a space after.
    """
    start = text.find(label)
    if start < 0 and not text.startswith(label[1:]):
        return None
    start += len(label)
    return _number(text[start : start + 24].partition(b"\n")[0], most)


def _seconds(value: int | None, per_second: float) -> float | None:
    return None if value is None else value / per_second


def _cpu(tree: Tree, folder: str) -> _CpuCounters:
    path = tree.path("cpuacct", folder)
    if tree.is_v2:
        stat = read(f"{path}/cpu.stat")
        return _CpuCounters(
            total_seconds=_seconds(_field(stat, b"\nusage_usec ", _MAX_CPU_TIME), 1e6),
            user_seconds=_seconds(_field(stat, b"\nuser_usec ", _MAX_CPU_TIME), 1e6),
            system_seconds=_seconds(_field(stat, b"\nsystem_usec ", _MAX_CPU_TIME), 1e6),
        )
    nanoseconds = _number(read(f"{path}/cpuacct.usage"), _MAX_CPU_TIME)
    stat = read(f"{path}/cpuacct.stat")
    return _CpuCounters(
        total_seconds=_seconds(nanoseconds, 1e9),
        user_seconds=_seconds(_field(stat, b"\nuser "), _TICKS_PER_SECOND),
        system_seconds=_seconds(_field(stat, b"\nsystem "), _TICKS_PER_SECOND),
    )


def _memory(tree: Tree, folder: str) -> _MemoryCounters:
    path = f"{tree.path('memory', folder)}/memory."
    if tree.is_v2:
        kills = _field(read(path + "events"), b"\noom_kill ", _MAX_KILLS)
        stat = read(path + "stat")
        rss = _field(stat, b"\nanon ")
        cache = _field(stat, b"\nfile ")
        faults = _field(stat, b"\npgmajfault ")
        swap = _number(read(path + "swap.current"))
        used = _number(read(path + "current"))
        peak = _number(read(path + "peak"))
    else:
        kills = _field(read(path + "oom_control"), b"\noom_kill ", _MAX_KILLS)
        stat = read(path + "stat")
        rss = _field(stat, b"\ntotal_rss ")
        cache = _field(stat, b"\ntotal_cache ")
        faults = _field(stat, b"\ntotal_pgmajfault ")
        swap = _field(stat, b"\ntotal_swap ")
        used = _number(read(path + "usage_in_bytes"))
        peak = _number(read(path + "max_usage_in_bytes"))
    virtual = None
    if rss is not None and cache is not None:
        # Without swap accounting the kernel has no figure for swap.
        virtual = rss + cache + (swap or 0)
    return _MemoryCounters(
        rss_bytes=rss,
        used_bytes=used,
        peak_bytes=peak,
        virtual_bytes=virtual,
        major_faults=faults,
        oom_kills=kills,
    )


def counters(tree: Tree, folder: str) -> Counters:
    cpu, memory = _cpu(tree, folder), _memory(tree, folder)
    return Counters(
        cpu_seconds=cpu.total_seconds,
        user_cpu_seconds=cpu.user_seconds,
        system_cpu_seconds=cpu.system_seconds,
        rss_bytes=memory.rss_bytes,
        memory_bytes=memory.used_bytes,
        memory_peak_bytes=memory.peak_bytes,
        virtual_bytes=memory.virtual_bytes,
        major_faults=memory.major_faults,
        oom_kills=memory.oom_kills,
    )


def _task_counters(rank: int, cpu: _CpuCounters, memory: _MemoryCounters) -> TaskCounters:
    return TaskCounters(
        task=rank,
        cpu_seconds=cpu.total_seconds,
        user_cpu_seconds=cpu.user_seconds,
        system_cpu_seconds=cpu.system_seconds,
        rss_bytes=memory.rss_bytes,
        memory_bytes=memory.used_bytes,
        memory_peak_bytes=memory.peak_bytes,
        virtual_bytes=memory.virtual_bytes,
        major_faults=memory.major_faults,
        oom_kills=memory.oom_kills,
    )


def task_folders(tree: Tree, controller: str, step_folder: str) -> dict[int, str]:
    """The folders of a step's tasks, in the order of their numbers."""
    parent = f"{step_folder}/user" if tree.is_v2 else step_folder
    names = subfolders(tree.path(controller, parent))
    numbered = [name for name in names if name.startswith("task_") and name[5:].isdecimal()]
    ranks = (name for name in numbered if len(name[5:]) <= _MAX_RANK_DIGITS)
    return dict(sorted((int(name[5:]), f"{parent}/{name}") for name in ranks))


def tasks(tree: Tree, step_folder: str) -> tuple[TaskCounters, ...]:
    """The step's tasks that hold or held processes.

    Before 23.11, beyond a step's first node, Slurm puts ranks 2 and 3 into task_0 and task_1 and
    leaves task_2 and task_3 empty: on v2 in everything, on v1 in the memory controller alone.
    """
    cpu_folders = task_folders(tree, "cpuacct", step_folder)
    memory_folders = cpu_folders if tree.is_v2 else task_folders(tree, "memory", step_folder)
    cpu = {number: _cpu(tree, folder) for number, folder in cpu_folders.items()}
    memory = {number: _memory(tree, folder) for number, folder in memory_folders.items()}
    used_in_cpu = [
        number
        for number, folder in cpu_folders.items()
        if cpu[number].total_seconds or pids(tree.path("cpuacct", folder))
    ]
    used_in_memory = [
        number
        for number, folder in memory_folders.items()
        if memory[number].shows_use() or pids(tree.path("memory", folder))
    ]
    if not tree.is_v2 and len(used_in_cpu) == len(used_in_memory):
        # The CPU controller has the true ranks, and the memory controller the same order.
        return tuple(
            _task_counters(rank, cpu[rank], memory[number])
            for rank, number in zip(used_in_cpu, used_in_memory, strict=True)
        )
    used = sorted({*used_in_cpu, *used_in_memory})
    empty = [number for number in memory_folders if number not in used]
    is_misnumbered = len(empty) == len(used) and used == list(range(len(used)))
    ranks = empty if is_misnumbered else used
    return tuple(
        _task_counters(rank, cpu.get(number, _CpuCounters()), memory.get(number, _MemoryCounters()))
        for rank, number in zip(ranks, used, strict=True)
    )


def limits(tree: Tree, folder: str, is_step: bool) -> Limits:
    if tree.is_v2 and is_step:
        folder += "/user"
    if tree.is_v2:
        hard, soft = "max", "high"
    else:
        hard, soft = "limit_in_bytes", "soft_limit_in_bytes"
    cpuset, memory = tree.path("cpuset", folder), tree.path("memory", folder)
    devices = read(f"{tree.path('devices', folder)}/devices.list").decode(errors="replace")
    return Limits(
        # Not the effective set: that of an unconstrained job is the whole node.
        cpus=_cpuset_list(read(f"{cpuset}/cpuset.cpus")),
        mems=_cpuset_list(read(f"{cpuset}/cpuset.mems")),
        memory_limit_bytes=_number(read(f"{memory}/memory.{hard}")),
        memory_soft_limit_bytes=_number(read(f"{memory}/memory.{soft}")),
        devices=tuple(devices.splitlines()) or None,
    )


def _cpuset_list(text: bytes) -> tuple[int, ...] | None:
    """The numbers in a list such as `0-2,8`. None if it is empty, or impossibly long."""
    numbers: list[int] = []
    for low, high in _RANGE.findall(text):
        numbers += range(int(low), int(high or low) + 1)
        if len(numbers) > MAX_ITEMS:
            return None
    return tuple(numbers) or None


def pids(path: str) -> list[int]:
    """The first processes of one cgroup, without those of the cgroups beneath it."""
    words = read(f"{path}/cgroup.procs").split()[:_MAX_PIDS]
    return [int(word) for word in words if word.isdigit()]


def pids_beneath(path: str) -> Iterator[int]:
    unvisited = [path]
    while unvisited:
        path = unvisited.pop()
        yield from pids(path)
        unvisited += [f"{path}/{name}" for name in subfolders(path)]


def is_populated(tree: Tree, folder: str) -> bool:
    """Whether the cgroup, or one beneath it, holds a process."""
    if tree.is_v2 and (events := read(f"{tree.path('memory', folder)}/cgroup.events")):
        return _field(events, b"\npopulated ") == 1
    return any(any(pids_beneath(f"{base}/{folder}")) for base in tree.listed)


def inode(path: str) -> int:
    """The folder's inode, or 0 if it does not exist."""
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def modified_epoch(path: str) -> float | None:
    try:
        modified = os.stat(path).st_mtime
    except OSError:
        return None
    return modified if modified > 0 else None
