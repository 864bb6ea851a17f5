"""What `--demo` runs in place of the watcher: the nodes of a simulated Slurm cluster."""

import time

from jobtide.bus.sink import deliver, open_sink
from jobtide.runtime.context import Context
from jobtide.runtime.errors import OutageError
from jobtide.sources.simulator.nodes import SimulatedNodes


def simulate_nodes(context: Context) -> None:
    """Publish a sample of every simulated node, each interval."""
    settings, health, sink = context.settings, context.health, open_sink(context)
    interval = min(settings.nodes.interval, settings.interval)
    nodes = SimulatedNodes(interval)
    if context.options.once:
        deliver(nodes.events(time.time()), sink)
        return
    while not context.stop.is_set():
        health.heartbeat()
        try:
            deliver(nodes.events(time.time()), sink)
            health.clear_failure("kafka")
            health.delivered()
        except OutageError as error:
            health.fail("kafka", str(error))
        context.stop.wait(interval)
