"""Partitions are added while jobs run."""

import pytest

from jobtide.events import Finding, FinishedJob, Metric
from tests.support.ads import NOW, Cluster, P, job, settings, slot
from tests.support.model import Model
from tests.support.nodes import NODES, S, end, sample, start

POOL = Cluster([slot(n) for n in range(20)], [job(n) for n in range(20)])
JOBS = [str(number) for number in range(12)]


def series(model, path):
    return {(m.cycle - NOW) // 60: m.value for m in model.events(Metric) if m.path == path}


@pytest.mark.parametrize("is_between_polls", [False, True])
def test_a_pool_loses_at_most_the_cycle_in_which_partitions_are_added(is_between_polls):
    model = Model(settings())
    model.cycle(POOL)
    model.now = NOW + 60
    if not is_between_polls:
        model.add_partitions(5)
    model.append_all(model.poll("slot-poller", POOL, model.now))
    model.add_partitions(5)
    model.append_all(model.poll("job-poller", POOL, model.now))
    model.cycle(POOL, NOW + 120)
    model.cycle(POOL, NOW + 180)
    written = [0, 2, 3] if is_between_polls else [0, 1, 2, 3]
    assert series(model, f"{P}.metrics.cores") == dict.fromkeys(written, 20)
    assert series(model, f"{P}.join.slot_only") == dict.fromkeys(written, 0)
    assert ("cycle_gap" in model.kinds()) == is_between_polls


def run_for(model, samples):
    for _ in range(samples):
        for each in JOBS:
            model.append(-1, sample(model.now - NOW, model.now - NOW + 100, job=each))
        model.wait(10)


@pytest.mark.parametrize("samples", [13, 17])
def test_slurm_jobs_that_move_are_counted_and_recorded_once(samples):
    model = Model(settings(nodes=NODES | {"forget_seconds": 200}))
    for each in JOBS:
        model.append(-1, start(job=each))
    run_for(model, samples)
    model.add_partitions(3)
    run_for(model, 30 - samples)
    # Some jobs return to a partition that they have left.
    model.add_partitions(4)
    run_for(model, 36)
    for each in JOBS:
        model.append(-1, end(660, 760, job=each))
    model.wait(0)

    cores = series(model, f"{S}.metrics.cores")
    assert set(cores.values()) == {24}
    assert set(range(1, 12)) - cores.keys() == ({3} if samples == 17 else set())
    assert {each.kind for each in model.events(Finding)} <= {"source_down"}
    for _ in range(6):
        model.wait(60)
    records = [(each.job_id, each.cpu_seconds) for each in model.events(FinishedJob)]
    assert sorted(records) == [(each, 760) for each in sorted(JOBS)]
