"""Telling a history that is short because its schedd is new from one that has lost its start."""

import re
from dataclasses import dataclass

# Not just cluster 2: the first few may still be queued, or have failed to be submitted.
_EARLY_CLUSTER = re.compile(r"#([1-9])\.(\d+)#")


@dataclass(slots=True)
class FirstJobs:
    """What one schedd's history holds of the first jobs that the schedd ever had."""

    has_first: bool = False
    _has_early: bool = False
    _has_later: bool = False

    def add(self, global_job_id: str) -> None:
        match = _EARLY_CLUSTER.search(global_job_id)
        if match is None:
            self._has_later = True
        elif match.groups() == ("1", "0"):
            self.has_first = True
        else:
            self._has_early = True

    def is_whole_history(self) -> bool:
        """Job 1.0 alone does not show it, since a DAG's manager can outlast a rotation."""
        return self.has_first and (self._has_early or not self._has_later)
