"""A partition's sums as JSON lines, which is how they travel inside a PartialSums.

A pool has about as many rows as slots, and as Avro records they cost a sixth of the processor's
time. The sources are packed too, so that a rollup of 0.1, which cannot unpack, writes no point.
"""

from collections.abc import Iterable, Iterator

import msgspec

from jobtide.events import PartialSums, Source
from jobtide.metrics.catalogue.entries import Totals
from jobtide.metrics.sums import SeriesGroup

Row = Source | tuple[SeriesGroup, Totals]

# The key in `PartialSums.polls` that marks packed sums.
PACKED = "packed"
# Well under Kafka's default limit of 1 MB.
_CHUNK_BYTES = 400_000
_ENCODER = msgspec.json.Encoder()
_DECODER: msgspec.json.Decoder[Row] = msgspec.json.Decoder(Row)


def pack(rows: Iterable[Row]) -> Iterator[bytes]:
    """The rows in one or more chunks."""
    lines = _ENCODER.encode_lines(rows)
    start = 0
    while 0 < (end := lines.find(b"\n", start + _CHUNK_BYTES) + 1) < len(lines):
        yield lines[start:end]
        start = end
    yield lines[start:]


def rows_of(chunk: PartialSums) -> list[Row]:
    """The chunk's rows, packed or, from 0.1, not. Raises ValueError."""
    return [
        *chunk.sources,
        *((SeriesGroup(g.origin, g.base, g.kind, g.name), g.totals) for g in chunk.groups),
        *_DECODER.decode_lines(chunk.packed),
    ]
