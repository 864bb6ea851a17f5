"""What a job costs the aggregator is bounded, and its totals stay right."""

from jobtide.events import Finding, JobUsage
from jobtide.processors.step_aggregator import bounds
from tests.support.aggregator import Aggregator
from tests.support.nodes import end, sample

MIB = 1 << 20


def names(count):
    return [f"node{number:04}" for number in range(count)]


def on_each(aggregator, nodes, at, step=None, kind=sample):
    """Node n has the task n, with n + 1 CPU seconds and bytes."""
    for rank, node in enumerate(nodes):
        tasks = [(rank, rank + 1, rank + 1)] if step else []
        aggregator.send(kind(at, rank + 1, node=node, step=step, tasks=tasks))


def figures(aggregator):
    return {
        (
            each.ended,
            each.nodes,
            each.tasks,
            each.cpu_seconds,
            each.max_rss_node,
            each.ave_rss_bytes,
        )
        for each in aggregator.steps().values()
    }


def test_100_nodes_with_1000_steps_at_once():
    aggregator, nodes = Aggregator(), names(100)
    for at, kind in ((55, sample), (65, end)):
        on_each(aggregator, nodes, at, kind=kind)
        for step in range(1000):
            on_each(aggregator, nodes, at, str(step), kind)
        aggregator.wait_until(60)
        aggregator.restart()
    aggregator.wait_until(120)
    assert aggregator.largest_state < MIB
    assert len(aggregator.steps()) == 1000
    assert figures(aggregator) == {(True, 100, 100, 5050, "node0099", 50.5)}
    assert [each.cpu_seconds for each in aggregator.history().values()] == [5050]
    assert aggregator.sent(Finding) == []


def test_2000_nodes_with_a_step_a_second():
    aggregator, nodes = Aggregator(), names(2000)
    for second in range(65):
        if second % 10 == 0:
            on_each(aggregator, nodes, second)
        on_each(aggregator, nodes, second, str(second), end)
        if second == 61:
            aggregator.restart()
            on_each(aggregator, nodes[:5], second, "59", end)
    aggregator.wait_until(120)
    assert aggregator.largest_state < MIB
    assert len(aggregator.steps()) == 65
    assert figures(aggregator) == {(True, 2000, 2000, 2_001_000, "node1999", 1000.5)}
    assert sum(aggregator.sent(JobUsage)[0].node_cores) == 4000


def test_the_state_stops_growing_with_the_steps_even_while_a_node_is_silent():
    aggregator, sizes = Aggregator(), []
    aggregator.send(sample(0, 0, node="silent"))
    for step in range(3 * bounds.MAX_ENDED_STEPS):
        if step % 100 == 0:
            aggregator.send(sample(step / 10, step))
        aggregator.send(end(step / 10, 1, step=str(step), tasks=[(0, 1, 1)]))
        if (step + 1) % bounds.MAX_ENDED_STEPS == 0:
            sizes.append(aggregator.largest_state)
    aggregator.wait_until(1600)
    assert sizes[2] < 1.05 * sizes[1] < 2 * MIB
    assert len(aggregator.steps()) == 3 * bounds.MAX_ENDED_STEPS


def test_a_node_that_returns_adds_to_the_steps_that_ended_meanwhile():
    aggregator = Aggregator(forget_seconds=300)
    aggregator.send(sample(0, 0, node="b"))
    for step in range(100):
        aggregator.send(sample(10 * step, step))
        aggregator.send(end(10 * step, 1, step=str(step)))
    aggregator.restart()
    for step in range(100):
        aggregator.send(end(10 * step + 1, 2, step=str(step), node="b"), at=1000)
    aggregator.wait_until(1020)
    assert [(each.nodes, each.cpu_seconds) for each in aggregator.steps().values()] == [
        (2, 3)
    ] * 100


def test_a_cgroup_that_comes_and_goes_with_each_step_keeps_all_its_cpu_time():
    aggregator = Aggregator()
    for number in range(1000):
        if number % 2 == 0:
            aggregator.send(sample(5 * number, number, node="head"))
        aggregator.send(end(5 * number + 4, 3, began=5 * number + 1))
    aggregator.send(end(5000, 1000, node="head"))
    aggregator.wait_until(5100)
    assert [each.cpu_seconds for each in aggregator.history().values()] == [4000]
    assert aggregator.largest_state < 30_000


def test_a_job_that_is_requeued_again_and_again_has_a_record_for_each_run():
    aggregator = Aggregator()
    for number in range(100):
        aggregator.send(end(10 * number + 5, 3, began=10 * number))
    aggregator.wait_until(1100)
    assert [each.cpu_seconds for each in aggregator.history().values()] == [3] * 100
    assert aggregator.largest_state < 5000


def test_nodes_beyond_what_a_message_holds_are_left_out_with_one_finding():
    aggregator = Aggregator()
    on_each(aggregator, [name.ljust(255, "x") for name in names(3000)], 50)
    aggregator.wait_until(60)
    (usage,) = aggregator.sent(JobUsage)
    assert len(usage.nodes) == bounds.MAX_NODE_LIST_BYTES // (2 * 255 + 26)
    assert [each.kind for each in aggregator.sent(Finding)] == ["state_set_aside"]


def test_running_steps_beyond_the_bound_count_when_they_end(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_STEP_NODES", 3)
    aggregator = Aggregator()
    for at, kind, steps in ((5, sample, 3), (25, end, 5)):
        for step in "01234":
            aggregator.send(kind(at, at, step=step))
        aggregator.wait_until(at + 10)
        assert [each.cpu_seconds for each in aggregator.steps().values()] == [at] * steps
    assert [each.kind for each in aggregator.sent(Finding)] == ["state_set_aside"]


def test_a_state_beyond_its_bound_is_saved_without_steps_and_keeps_the_jobs_totals(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_STATE_BYTES", 2000)
    aggregator = Aggregator()
    for step in (None, *map(str, range(100))):
        aggregator.send(sample(55, 9, step=step))
    aggregator.wait_until(60)
    aggregator.restart()
    aggregator.wait_until(120)
    assert aggregator.largest_state < 2000
    assert [each.node_cpu_seconds for each in aggregator.sent(JobUsage)] == [(9,), (9,)]
