"""A FinishedJob as a few hundred bytes, for holding a million in memory. It is never stored."""

import msgspec
from msgspec.structs import asdict, astuple

from jobtide.events.history import FinishedJob

_Row = msgspec.defstruct(
    "_Row",
    [(each.name, each.type) for each in msgspec.structs.fields(FinishedJob)],
    array_like=True,
)
_DECODER = msgspec.msgpack.Decoder(_Row)


def packed(job: FinishedJob) -> bytes:
    return msgspec.msgpack.encode(astuple(job))


def unpacked(row: bytes) -> FinishedJob:
    return FinishedJob(**asdict(_DECODER.decode(row)))
