"""Merge each job's nodes: StepStats for `stat`, and JobUsage for the processor.

It acts as a poller: each cycle, its partition p sends its jobs and a PollEnd to partition p of the
observations. Its state goes to a compacted topic once a cycle, and is reloaded on assignment.
"""

import time

from jobtide.bus.consumer import consume
from jobtide.bus.reader import Reader
from jobtide.bus.stage import Stage, Topology
from jobtide.bus.topics import ensure_topics
from jobtide.events.catalogue import ALIGNED_TOPICS
from jobtide.processors.step_aggregator.stage import AggregatorStage
from jobtide.runtime.context import Context
from jobtide.runtime.errors import InputError, OutageError


def run(context: Context) -> None:
    settings = context.settings
    has_started = False

    def stage(partition: int, note: str) -> Stage:
        nonlocal has_started
        counts = ensure_topics(settings, ALIGNED_TOPICS, create=False)
        if len(set(counts.values())) > 1:
            # Partitions are added to one topic at a time, so a running service waits for the rest.
            error = OutageError if has_started else InputError
            raise error(f"these topics need the same number of partitions: {counts}")
        has_started = True
        with Reader(settings, "internal.jobs", partition=partition) as reader:
            saved, partitions = reader.latest(), counts["cgroups"]
            aggregator = AggregatorStage(note, saved, partitions, settings, time.time(), partition)
        context.health.counters["records_set_aside"] += aggregator.states_set_aside
        return aggregator

    consume(context, Topology({"cgroups": stage}))
