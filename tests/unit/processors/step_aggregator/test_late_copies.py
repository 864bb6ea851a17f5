"""Delivery is at least once, so any event can come again, and much later."""

import pytest

from jobtide.bus.stage import RecordPosition
from jobtide.events import FinishedJob, JobState, StepStats
from jobtide.processors.step_aggregator.stage import AggregatorStage
from tests.support.ads import NOW, settings
from tests.support.model import Model
from tests.support.nodes import NODES, S, end, sample, start


def after(*events, until):
    model = Model(settings(nodes=NODES))
    model.wait(0)
    for event in events:
        model.wait(max(event.epoch - model.now, 0))
        model.append(-1, event)
    model.wait(NOW + until - model.now)
    return model


@pytest.mark.parametrize("copy", [start(), sample(10, 50), sample(10, 50, step="0"), end(20, 60)])
def test_a_late_copy_does_not_revive_a_finished_job_even_after_a_restart(copy):
    model = after(start(), sample(10, 50), end(20, 60), until=170)
    for partition in model.inputs:
        model.commit(partition)
        model.restart(partition)
    model.append(-1, copy)
    model.wait(10)
    assert f"{S}.metrics.cores" not in model.values(NOW + 180)
    model.wait(4000)
    assert (len(model.events(FinishedJob)), model.kinds()) == (1, set())


def test_a_job_that_is_requeued_after_it_finished_runs_again():
    model = after(end(20, 60), sample(175, 5, began=170), until=180)
    assert model.values(NOW + 180)[f"{S}.metrics.cores"] == 2


def test_a_late_copy_does_not_hide_that_its_node_is_silent():
    model = after(sample(5, 40), sample(10, 50), until=55)
    model.append(-1, sample(5, 40))
    model.wait(5)
    assert model.values(NOW + 60)[f"{S}.join.coverage"] == 0


@pytest.mark.parametrize(("committed", "count"), [(NOW, 1), (NOW + 60, 0)])
def test_a_finished_job_and_its_step_are_sent_again_unless_a_commit_vouches_for_them(
    committed, count
):
    def stage(note, saved):
        return AggregatorStage(note, saved, 1, settings(nodes=NODES), NOW)

    first = stage("", [])
    first.handle(end(20, 60, step="0"), RecordPosition(0, NOW + 20))
    first.handle(end(20, 60), RecordPosition(1, NOW + 20))
    output = first.tick(NOW + 60)
    step, job = (each for each in output if isinstance(each, StepStats | FinishedJob))
    second = stage(str(committed), [each for each in output if isinstance(each, JobState)])
    again = [each for each in second.tick(NOW + 120) if isinstance(each, StepStats | FinishedJob)]
    assert again == [step, job] * count
