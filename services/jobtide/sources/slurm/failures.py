"""How a call to Slurm fails, and how that becomes a Reply."""

import time
from collections.abc import Callable

from jobtide.sources.slurm.interface import R, Reply

_MAX_ERROR_CHARS = 400


class SlurmError(Exception):
    """Slurm gave no whole answer. The message is for the operator, and holds no secret."""


class UnavailableError(SlurmError):
    """The cluster does not offer this at all, so asking again will not help."""


class Deadline:
    """The time that is left for all the calls behind one reply."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._started = time.monotonic()

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float:
        return max(self._seconds - self.seconds_used, 0.001)

    def missed_by(self, who: str) -> SlurmError:
        return SlurmError(f"{who}: no answer within {self._seconds:.3g} s")


def reply_of(read: Callable[[Deadline], list[R]], timeout_seconds: float) -> Reply[R]:
    """All the records, or an error and none."""
    deadline = Deadline(timeout_seconds)
    try:
        return Reply(read(deadline), seconds=deadline.seconds_used)
    except SlurmError as error:
        reason, is_unavailable = str(error), isinstance(error, UnavailableError)
    except (ValueError, OverflowError) as error:
        reason, is_unavailable = f"Slurm's answer cannot be read: {error}", False
    line = " ".join(reason.split())[:_MAX_ERROR_CHARS]
    return Reply([], line, is_unavailable, deadline.seconds_used)
