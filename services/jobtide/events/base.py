import uuid
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

Number = TypeVar("Number", int, float)


class Event(Struct, kw_only=True, gc=False):
    """One record on the bus. `schemas/NAME.avsc` documents the fields of the class NAME."""

    def key(self) -> str:
        raise NotImplementedError

    def is_tombstone(self) -> bool:
        """Whether it is sent with no value, which deletes its key from a compacted topic."""
        return False


def job_key(scheduler: str | None, pool: str | None, job_id: str) -> str:
    """A GlobalJobId is unique as it is; a Slurm job id only within its cluster."""
    return f"{pool}#{job_id}" if scheduler == "slurm" else job_id


def schedd_of(global_job_id: str) -> str:
    return global_job_id.partition("#")[0]


def new_id() -> str:
    """For a poll, or any other attempt that must be told from a second one."""
    return uuid.uuid4().hex[:12]


def all_known(values: Sequence[Number | None]) -> Number | None:
    """The sum of some events' figures, unless a part is missing."""
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None
