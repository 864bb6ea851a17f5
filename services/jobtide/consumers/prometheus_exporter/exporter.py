"""Serve the last whole cycle's metrics to Prometheus, with labels in place of path parts."""

import re
from collections.abc import Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

# The path parts that a name follows.
_LABELS = {
    "owner",
    "account",
    "host",
    "schedd",
    "submitter",
    "hold_code",
    "user",
    "group",
    "negotiator",
}
# Prometheus would not tell `Cores` from `cores` at a glance.
_RENAMED = {"Running": "slots", "Cores": "slot_cpus", "metrics": "pool"}
# A cycle can close two intervals late, and the next takes one more.
_STALE_INTERVALS = 3
_SLACK_SECONDS = 5


def labelled(path: str) -> tuple[str, dict[str, str]] | None:
    """A path, without the prefix, as a metric's name and labels."""
    match path.split("."):
        case ["jobtide", "source", kind, name, leaf]:
            return f"jobtide_source_{leaf}", {"kind": kind, "name": name}
        case [scheduler, site, pool, *words, leaf] if words:
            labels = {"scheduler": scheduler, "site": site, "pool": pool}
        case _:
            return None
    if words in (["slots"], ["cpus"]):
        labels["state"] = leaf
        return f"jobtide_{words[0]}", labels
    if len(words) > 1 and words[-2] in _LABELS:
        name = words.pop()
        labels[words[-1]] = name
    name = "_".join(_RENAMED.get(word, word) for word in ("jobtide", *words, leaf))
    return re.sub(r"\W", "_", name, flags=re.ASCII), labels


class _Cycle(Collector):
    def __init__(self, values: Mapping[str, float], prefix: str) -> None:
        self._values = values
        self._prefix = f"{prefix}."

    def collect(self) -> Iterator[Metric]:
        families: dict[str, GaugeMetricFamily] = {}
        for path, value in sorted(self._values.items()):
            if found := labelled(path.removeprefix(self._prefix)):
                name, labels = found
                if name not in families:
                    families[name] = GaugeMetricFamily(name, "See jobtide's docs/metrics.md.")
                families[name].add_sample(name, labels, value)
        return iter(families.values())


class Exporter:
    """Each cycle replaces the one before, so a gap in Graphite is an absent series here."""

    def __init__(self, prefix: str, interval: int) -> None:
        self._prefix = prefix
        self._stale_seconds = _STALE_INTERVALS * interval + _SLACK_SECONDS
        self._latest = (0, b"")

    def show(self, cycle: int, values: Mapping[str, float]) -> None:
        self._latest = cycle, generate_latest(_Cycle(values, self._prefix))

    def page(self, now: float) -> bytes:
        cycle, text = self._latest
        name = "jobtide_last_cycle_timestamp_seconds"
        own = f"# TYPE {name} gauge\n{name} {cycle}\n".encode() if cycle else b""
        return own + (text if now - cycle <= self._stale_seconds else b"")
