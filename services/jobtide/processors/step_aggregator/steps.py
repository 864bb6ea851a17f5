"""A step's statistics across its nodes."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct, field

from jobtide.events import CgroupEnd, CgroupStart, NodeEvent, all_known

# A task's counter, and what StepStats calls it.
_SIZES = {
    "rss_bytes": ("rss", "_bytes"),
    "virtual_bytes": ("virtual", "_bytes"),
    "major_faults": ("pages", ""),
}


class StepOnNode(Struct, omit_defaults=True):
    """Saved with its Run, so it is a stored format: only add fields, with defaults."""

    created_epoch: float
    epoch: float = 0
    has_ended: bool = False
    tasks: int = 0
    cores: int | None = None
    cpu_seconds: float | None = None
    oom_kills: int | None = None
    # By counter: the largest value so far and its task; the latest sum and how many it covers.
    largest: dict[str, tuple[int, int]] = field(default_factory=dict)
    sums: dict[str, tuple[float, int]] = field(default_factory=dict)
    least_cpu: tuple[float, int] | None = None

    def apply(self, event: NodeEvent) -> None:
        """The same event twice, or an old one late, changes nothing."""
        if isinstance(event, CgroupStart):
            self.cores = len(event.cpus) if event.cpus else self.cores
            self.epoch = self.epoch or event.epoch
            return
        is_latest = isinstance(event, CgroupEnd) or (
            event.epoch >= self.epoch and not self.has_ended
        )
        for name in (*_SIZES, "cpu_seconds"):
            values = [
                (v, task.task) for task in event.tasks if (v := getattr(task, name)) is not None
            ]
            if not values:
                continue
            if name != "cpu_seconds":
                most = max(values, key=lambda pair: pair[0])
                if most[0] > self.largest.get(name, (-1, 0))[0]:
                    self.largest[name] = most
            elif is_latest:
                self.least_cpu = min(values)
            # A task that has exited holds no memory: the last sample says more.
            is_spent = isinstance(event, CgroupEnd) and name.endswith("bytes") and name in self.sums
            if is_latest and not is_spent:
                self.sums[name] = sum(value for value, _ in values), len(values)
        if is_latest:
            self.epoch = event.epoch
            self.has_ended = isinstance(event, CgroupEnd)
            self.tasks = max(self.tasks, len(event.tasks))
            self.cores = event.cores or self.cores
            self.cpu_seconds = self.cpu_seconds if event.cpu_seconds is None else event.cpu_seconds
            self.oom_kills = self.oom_kills if event.oom_kills is None else event.oom_kills


def step_figures(nodes: Mapping[str, StepOnNode], silent: Collection[str]) -> dict[str, Any]:
    """The fields of StepStats that come from the nodes."""
    quiet = sorted(name for name, node in nodes.items() if name in silent and not node.has_ended)
    current = {name: node for name, node in sorted(nodes.items()) if name not in quiet}
    every = nodes.values()
    figures: dict[str, Any] = {
        "start_epoch": min(node.created_epoch for node in every),
        "epoch": max(node.epoch for node in every),
        "ended": all(node.has_ended for node in every),
        "nodes": len(nodes),
        "tasks": sum(node.tasks for node in every),
        "cores": all_known([node.cores for node in every]),
        "cpu_seconds": all_known([node.cpu_seconds for node in every]),
        "oom_kills": all_known([node.oom_kills for node in every if node.oom_kills is not None]),
        "silent_nodes": tuple(quiet),
    }

    def average(counter: str) -> float | None:
        sums = [node.sums[counter] for node in current.values() if counter in node.sums]
        return sum(each[0] for each in sums) / sum(each[1] for each in sums) if sums else None

    for counter, (stem, unit) in _SIZES.items():
        figures[f"ave_{stem}{unit}"] = average(counter)
        peaks = [
            (-n.largest[counter][0], name, n.largest[counter][1])
            for name, n in nodes.items()
            if counter in n.largest
        ]
        if peaks:
            value, figures[f"max_{stem}_node"], figures[f"max_{stem}_task"] = min(peaks)
            figures[f"max_{stem}{unit}"] = -value
    figures["ave_cpu_seconds"] = average("cpu_seconds")
    if lows := [
        (n.least_cpu[0], name, n.least_cpu[1]) for name, n in current.items() if n.least_cpu
    ]:
        figures["min_cpu_seconds"], figures["min_cpu_node"], figures["min_cpu_task"] = min(lows)
    return figures
