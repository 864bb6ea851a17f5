"""The rollup's deadline, with Slurm alone, where no other poller opens a cycle in the join."""

from jobtide.bus.stage import RecordPosition
from jobtide.events import Finding, Metric, PartialSums
from jobtide.processors.processor.rollup_stage import RollupStage
from jobtide.runtime.health import Health
from tests.support.ads import NOW, settings
from tests.support.model import Model
from tests.support.nodes import NODES, S, sample, start

UP = "collect.jobtide.source.nodes.step-aggregator.up"
JOBS = ("1", "2", "3", "4", "5", "6")


def slurm_only():
    model = Model(settings(nodes=NODES))
    for job in JOBS:
        model.append(-1, start(job=job))
    assert model.logs["cgroups", 0]
    assert model.logs["cgroups", 1]
    return model


def run_for(model, cycles):
    for _ in range(3 * cycles):
        for job in JOBS:
            model.append(-1, sample(model.now - NOW, model.now - NOW + 100, job=job))
        model.wait(20)


def series(model, path):
    return {(m.cycle - NOW) // 60: m.value for m in model.events(Metric) if m.path == path}


def test_a_stalled_aggregator_partition_gives_up_0_a_finding_and_no_partial_sum():
    model = slurm_only()
    run_for(model, 3)
    model.pause(("cgroups", 1))
    run_for(model, 12)
    up = series(model, UP)
    assert [up.get(cycle) for cycle in range(1, 13)] == [1] * 3 + [0] * 9
    assert max(series(model, f"{S}.metrics.cores")) == 3
    details = [each.detail for each in model.events(Finding) if each.kind == "cycle_gap"]
    assert details[0] == f"cycle {NOW + 240} is a gap: partitions [1] sent no sums"

    model.resume(("cgroups", 1))
    run_for(model, 2)
    cores = series(model, f"{S}.metrics.cores")
    assert (cores[16], cores[17], series(model, UP)[17]) == (12, 12, 1)
    assert {value for cycle, value in cores.items() if cycle} == {12}


def test_a_partition_that_is_away_for_two_cycles_leaves_no_gap():
    model = slurm_only()
    run_for(model, 3)
    model.pause(("observations", 1))
    run_for(model, 2)
    model.resume(("observations", 1))
    run_for(model, 1)
    assert [series(model, f"{S}.metrics.cores")[cycle] for cycle in range(1, 7)] == [12] * 6
    assert not model.kinds()


def half_of(cycle, partition=0):
    return PartialSums(
        cycle=cycle,
        partition=partition,
        partitions=2,
        attempt="a",
        chunk=0,
        chunks=1,
        polls={"rules": "default", "step-aggregator": ""},
    )


def test_open_cycles_stay_few_while_a_partition_is_silent():
    stage = RollupStage("", settings(nodes=NODES), Health("processor", 60))
    for offset in range(200):
        stage.handle(half_of(NOW + 60 * offset), RecordPosition(offset, NOW + 60 * offset))
        assert offset - stage.checkpoint().offset <= 4


def test_open_cycles_are_bounded_when_one_partition_replays_far_ahead_of_another():
    stage = RollupStage("", settings(nodes=NODES), Health("processor", 60))
    for offset in range(2100):
        stage.handle(half_of(NOW - 60 * (2100 - offset)), RecordPosition(offset, NOW))
    assert stage.checkpoint().offset == 99
