"""`jobtide stat` on a job of 10,000 and of 100,000 steps: from a file, and from real Kafka."""

from contextlib import closing

from jobtide.bus.sink import deliver
from jobtide.events.codec import to_json_line
from jobtide.tools.stat.steps import step_stats
from tests.benchmarks import finish, measured, report
from tests.benchmarks.pipeline import deployed
from tests.servers import scratch
from tests.servers.kafka import KafkaFromJars
from tests.support import JOBTIDE
from tests.support.nodes import end, start

COUNTS = 10_000, 100_000


def node_events(count):
    """A step a second. The job's id is its number of steps."""
    for step in range(count):
        which = {"job": str(count), "step": str(step)}
        yield start(step, **which)
        yield end(step + 0.5, 1, tasks=[(0, 0.5, 1 << 20), (1, 0.5, 1 << 20)], **which)


def seconds_for(services, count, source, *flags):
    assert len(services.run("stat", count, *flags).stdout.splitlines()) == 1 + count
    variables = (f"{name}={value}" for name, value in services.variables.items())
    seconds, _ = measured("env", *variables, JOBTIDE, "stat", count, *flags)
    report(f"{count:,} steps from {source}: CPU", seconds, "s")
    return seconds


def report_growth(seconds):
    report("  growth for 10 times the steps", seconds[1] / seconds[0], "×", at_most=12)


if __name__ == "__main__":
    with (
        scratch() as folder,
        closing(KafkaFromJars(folder)) as kafka,
        deployed(folder, kafka) as services,
    ):
        publisher = services.publisher("step-aggregator")
        from_file, from_kafka = [], []
        for count in COUNTS:
            file = folder / "events.jsonl"
            file.write_bytes(b"".join(map(to_json_line, node_events(count))))
            from_file.append(seconds_for(services, count, "a file", "--events", file))
        report_growth(from_file)
        # The small job is read first, so that the large one is not in its way.
        for count in COUNTS:
            deliver(step_stats(node_events(count)), publisher)
            from_kafka.append(seconds_for(services, count, "Kafka", "--cluster", "hpc"))
        report_growth(from_kafka)
    finish()
