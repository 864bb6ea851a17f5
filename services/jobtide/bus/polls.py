"""The pollers' side of the cycle protocol: a poll's events, then its end in every partition."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from confluent_kafka import murmur2
from msgspec.structs import replace

from jobtide.bus.sink import Sink, open_sink
from jobtide.events import Event, PollEnd, Source, new_id
from jobtide.runtime.context import Context
from jobtide.runtime.errors import OutageError
from jobtide.runtime.schedule import cycles

# Takes the cycle and the poll's id; gives each source's status and events as it answers.
Poll = Callable[[int, str], Iterable[tuple[Source, Sequence[Event]]]]


def publish_poll(sink: Sink, poller: str, poll: Poll, cycle: int) -> list[Source]:
    """Poll once and return when Kafka has it all. Raises OutageError."""
    poll_id = new_id()
    partitions = sink.partitions("observations")
    sent: list[tuple[Source, list[int]]] = []
    for source, events in poll(cycle, poll_id):
        counts = [0] * partitions
        for event in events:
            partition = murmur2(event.key().encode(), partitions)
            counts[partition] += 1
            sink.send(event, partition)
        sent.append((source, counts))
    for partition in range(partitions):
        sources = tuple(replace(source, events=counts[partition]) for source, counts in sent)
        end = PollEnd(
            cycle=cycle, poll_id=poll_id, poller=poller, partitions=partitions, sources=sources
        )
        sink.send(end, partition)
    sink.flush()
    return [source for source, _ in sent]


def keep_polling(context: Context, poll: Poll) -> None:
    """Publish a poll in each cycle, or in one. A failure costs its cycle and shows in health."""
    settings, options, health = context.settings, context.options, context.health
    log = logging.getLogger(f"jobtide.{context.service.name}")
    sink, poller = open_sink(context), settings.poller_name(context.service.name)
    schedule = cycles(settings.interval, context.stop, options.first_cycle)
    for cycle in islice(schedule, 1 if options.once else None):
        health.heartbeat()
        began = time.monotonic()
        try:
            sources = publish_poll(sink, poller, poll, cycle)
        except OutageError as error:
            health.fail("kafka", str(error))
            continue
        health.clear_failure("kafka")
        down = [source for source in sources if source.error]
        for source in down:
            log.warning("%s %s: %s", source.kind, source.name, source.error)
        if len(down) < len(sources):
            health.delivered()
        health.counters["source_failures"] += len(down)
        health.gauges["sources_down"] = len(down)
        health.gauges["poll_seconds"] = time.monotonic() - began
        log.debug("cycle %d: %d ads", cycle, sum(source.ads for source in sources))
