from msgspec import Struct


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
