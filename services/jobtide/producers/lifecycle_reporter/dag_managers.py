"""Which DAGMan job wrote an entry of X.nodes.log. Only the X.dagman.log beside it can tell."""

from collections.abc import Sequence
from pathlib import Path

from jobtide.producers.lifecycle_reporter.entries import EventCode, LogEntry, with_resolved_times
from jobtide.producers.lifecycle_reporter.following import LogFollower


def manager_log_of(path: Path) -> Path | None:
    """The X.dagman.log that belongs to X.nodes.log, or None if this is another kind of log."""
    if not path.name.endswith(".nodes.log"):
        return None
    return path.with_name(path.name.removesuffix("nodes.log") + "dagman.log")


def read_manager_submits(manager_log: Path) -> list[LogEntry]:
    """The submit event of each run of the DAG, oldest first. A rescue DAG is a new run."""
    entries = with_resolved_times(LogFollower(manager_log).read([], wait=False).entries, 0)
    return [entry for entry in entries if entry.code == EventCode.SUBMIT]


def manager_of(entry: LogEntry, submits: Sequence[LogEntry]) -> LogEntry | None:
    """The last run that began before the entry. Cluster ids tell that, whatever the clock did."""
    earlier = [submit for submit in submits if submit.cluster < entry.cluster]
    if not earlier:
        # The node has no cluster, or the schedd's ids have started again from 1.
        earlier = [submit for submit in submits if submit.epoch <= entry.later_epoch]
    if not earlier and entry.cluster <= 0:
        earlier = list(submits)
    return earlier[-1] if earlier else None
