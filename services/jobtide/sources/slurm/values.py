"""Slurm's ways of writing durations, resources, exit statuses and the tasks of an array.

Each function raises ValueError for text that Slurm would not write.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from jobtide.sources.slurm.failures import SlurmError

MIB = 1 << 20
# Slurm's NO_VAL. It and INFINITE, which is one more, stand for no number.
NOT_A_NUMBER = 0xFFFFFFFE

_UNITS = {"K": 1 << 10, "M": MIB, "G": 1 << 30, "T": 1 << 40, "P": 1 << 50}
_NO_DURATION = frozenset({"", "UNLIMITED", "NOT_SET", "INVALID", "Partition_Limit"})
# gres:gpu:2 in 22.05 and gres/gpu:2 later. A type can precede the count, which is 1 if left out.
_GPU_REQUEST = re.compile(r"(?:gres[:/])?gpu(?::(?!\d+\Z)[^:=]+)?(?:[:=](\d+))?")


class Resources(NamedTuple):
    """A job's totals."""

    node_count: int | None
    cpus: int | None
    memory_bytes: int | None
    gpus: int | None


def whole_seconds(text: str) -> int | None:
    """[DAYS-][HOURS:]MINUTES:SECONDS, or None for one of Slurm's words."""
    if text in _NO_DURATION:
        return None
    parts = text.split(":")
    if len(parts) == 2:
        return int(parts[0]) * 60 + int(parts[1])
    days_and_hours, minutes, seconds = parts
    days, _, hours = days_and_hours.rpartition("-")
    return (int(days) * 86400 if days else 0) + int(hours) * 3600 + int(minutes) * 60 + int(seconds)


def exact_seconds(text: str) -> float | None:
    """The same, with the milliseconds that sacct gives for less than an hour."""
    whole, _, fraction = text.partition(".")
    seconds = whole_seconds(whole)
    return None if seconds is None else float(f"{seconds}.{fraction}")


def size_in_bytes(text: str, unit: int = 1) -> int:
    """Such as 1.50G. `unit` is that of a bare number."""
    if text[-1:] in _UNITS:
        text, unit = text[:-1], _UNITS[text[-1]]
    return round(float(text) * unit)


def resources_of(counts: Mapping[str, int]) -> Resources:
    """From the count of each trackable resource (TRES), with memory in bytes."""
    # Slurm counts a typed GPU under both names, if it tracks both.
    typed = sum(count for name, count in counts.items() if name.startswith("gres/gpu:"))
    gpus = counts.get("gres/gpu") or typed
    return Resources(counts.get("node"), counts.get("cpu"), counts.get("mem") or None, gpus or None)


@lru_cache(4096)
def resources(tres: str) -> Resources:
    """From such as cpu=4,mem=1.50G,node=2,gres/gpu=1."""
    counts = {}
    for entry in tres.split(","):
        name, _, count = entry.partition("=")
        if name in ("cpu", "node", "mem", "gres/gpu") or name.startswith("gres/gpu:"):
            counts[name] = size_in_bytes(count, MIB if name == "mem" else 1)
    return resources_of(counts)


@lru_cache(4096)
def job_resources(tres: str, per_job: str, per_node: str, per_task: str, tasks: str) -> Resources:
    """With the GPUs that the job asked for, where AccountingStorageTRES does not list them."""
    totals = resources(tres)
    if totals.gpus:
        return totals
    gpus = (
        _requested_gpus(per_job)
        or _requested_gpus(per_node) * (totals.node_count or 1)
        or _requested_gpus(per_task) * (int(tasks) if tasks.isdecimal() and int(tasks) else 1)
    )
    return totals._replace(gpus=gpus or None)


def _requested_gpus(request: str) -> int:
    matches = map(_GPU_REQUEST.fullmatch, request.split(","))
    return sum(int(match[1] or 1) for match in matches if match)


def exit_of_status(status: int) -> tuple[int | None, int | None]:
    """The exit code and the signal in a wait status. One of the two is 0."""
    if not 0 <= status < NOT_A_NUMBER:
        return None, None
    signal = status & 0x7F
    return (0, signal) if signal else (status >> 8 & 0xFF, 0)


@lru_cache(1024)
def exit_of_text(text: str) -> tuple[int | None, int | None]:
    """CODE:SIGNAL, or the wait status that squeue prints in 22.05."""
    if not text:
        return None, None
    code, colon, signal = text.partition(":")
    return (int(code), int(signal)) if colon else exit_of_status(int(text))


def task_count(tasks: str) -> int:
    """How many tasks such as 1-99:2,200%10 names. The accounting writes a hexadecimal mask."""
    if tasks.startswith("0x"):
        return int(tasks, 16).bit_count()
    if "..." in tasks:
        raise SlurmError(
            "Slurm cut short the task list of an array, so its tasks cannot be counted: "
            "start slurmrestd with SLURM_BITSTR_LEN=0 in its environment"
        )
    count = 0
    for each in tasks.partition("%")[0].split(","):
        span, _, step = each.partition(":")
        first, _, last = span.partition("-")
        count += len(range(int(first), int(last or first) + 1, int(step or 1)))
    return count
