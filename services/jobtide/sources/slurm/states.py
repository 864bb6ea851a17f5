"""Slurm's states of jobs and nodes, and its reasons for waiting."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

# A job in one of these has no run under way: it is in the queue.
WAITING_STATES = frozenset(
    {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
)
# The states in which a job stays.
FINAL_STATES = frozenset(
    {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"}
    | {"NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE"}
)
# In the accounting, a run also ends when its job is requeued or changes its size.
RUN_END_STATES = FINAL_STATES | {"REQUEUED", "RESIZING"}

# The flags that squeue prints in place of the state, the strongest first.
_JOB_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "RESIZING", "REQUEUED", "REQUEUE_FED"),
    *("REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD", "SIGNALING"),
)
_KINDS_OF_IDLE = ("PERFCTRS", "RESERVED", "BLOCKED", "PLANNED")


def job_state(words: Sequence[str]) -> str:
    """What squeue prints for a state and its flags."""
    if not words:
        raise ValueError("a job has no state")
    if len(words) == 1:
        return words[0]
    return next((flag for flag in _JOB_FLAGS if flag in words), words[0])


@lru_cache(1024)
def waiting_reason(text: str) -> str | None:
    """The reason as one word, without details such as the list of unavailable nodes."""
    word = "_".join(re.split(r"[,:(]", text)[0].replace("_", " ").split())[:64]
    return word if word not in ("", "None") else None


def node_state(base: str, flags: Collection[str]) -> str:
    """What sinfo calls a node with this state and these flags, both in upper case."""
    is_busy = base in ("ALLOCATED", "MIXED")
    is_completing = "COMPLETING" in flags
    if "INVALID_REG" in flags:
        return "inval"
    if "MAINTENANCE" in flags and not (is_busy or base == "DOWN" or "DRAIN" in flags):
        return "maint"
    if not is_busy and ("REBOOT_REQUESTED" in flags or "REBOOT_ISSUED" in flags):
        return "reboot"
    if "DRAIN" in flags:
        return "draining" if is_busy or is_completing else "drained"
    if "FAIL" in flags:
        return "failing" if base == "ALLOCATED" or is_completing else "fail"
    if is_completing and base not in ("DOWN", "ALLOCATED"):
        return "completing"
    if base == "IDLE":
        return next((kind for kind in _KINDS_OF_IDLE if kind in flags), base).lower()
    return base.lower()
