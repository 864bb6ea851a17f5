"""The runs of one partition, indexed by their state."""

from jobtide.processors.step_aggregator.runs import RUN_TRANSITIONS, JobRun, RunState, RunTrigger


class RunTable:
    """The latest run of each job, by job key. It moves runs from one RunState to the next.

    `active` and `finished` are for reading only. Each is in the order in which its runs entered
    that state, so the finished runs expire from the front.
    """

    def __init__(self) -> None:
        self.active: dict[str, JobRun] = {}
        self.finished: dict[str, JobRun] = {}
        self._by_state = {RunState.ACTIVE: self.active, RunState.FINISHED: self.finished}

    def get(self, key: str) -> JobRun | None:
        return self.active.get(key) or self.finished.get(key)

    def add(self, key: str, run: JobRun) -> None:
        """Add a run under a key that has none."""
        self._by_state[run.state][key] = run

    def advance(self, key: str, run: JobRun, trigger: RunTrigger) -> None:
        """Move a run to its next state. Raises KeyError if there is no such transition."""
        state = RUN_TRANSITIONS[run.state, trigger]
        del self._by_state[run.state][key]
        run.state = state
        if state is not RunState.FORGOTTEN:
            self.add(key, run)
