"""The end of a poll, which tells each partition how many events it should have."""

from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.bus.sink import Sink
from jobtide.events import PollEnd, Source


def send_ends(sink: Sink, end: PollEnd, sent: Sequence[tuple[Source, list[int]]]) -> None:
    """Send the end to every partition, and flush. `sent` has each source's counts by partition."""
    for partition in range(end.partitions):
        sources = tuple(replace(source, events=counts[partition]) for source, counts in sent)
        sink.send(replace(end, sources=sources), partition)
    sink.flush()
