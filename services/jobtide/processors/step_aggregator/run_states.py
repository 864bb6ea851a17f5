"""The state machine of a run."""

from enum import StrEnum, auto


class RunState(StrEnum):
    """Where a run is in its life. It begins as ACTIVE.

        ACTIVE --NO_NODE_RUNNING--> FINISHED
        FINISHED --NEWS--> ACTIVE
        FINISHED --NOT_COMMITTED--> ACTIVE

    Any other trigger is a bug, and raises KeyError. A Slurm job's FinishedJob is sent each time
    that its run becomes FINISHED, always under the same key.
    """

    ACTIVE = auto()
    FINISHED = auto()


class RunTrigger(StrEnum):
    # Every allocation has ended or is lost. No event has come for three sampling intervals, or
    # the job has started again.
    NO_NODE_RUNNING = auto()
    # An event that is not a duplicate, from a node that was lost or had not been heard of.
    NEWS = auto()
    # The run was loaded as finished, but no commit proves that its FinishedJob was delivered.
    NOT_COMMITTED = auto()


RUN_TRANSITIONS = {
    (RunState.ACTIVE, RunTrigger.NO_NODE_RUNNING): RunState.FINISHED,
    (RunState.FINISHED, RunTrigger.NEWS): RunState.ACTIVE,
    (RunState.FINISHED, RunTrigger.NOT_COMMITTED): RunState.ACTIVE,
}
