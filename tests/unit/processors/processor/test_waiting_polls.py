from jobtide.events import Finding
from tests.support.ads import NOW, Cluster, job, settings, slot
from tests.support.model import Model


def test_closing_a_cycle_for_lack_of_room_is_counted_and_fails_health():
    model = Model(settings(condor={"backlog_bytes": 65536}), partitions=1)
    pool = Cluster([slot()], [job()])
    model.append_all(model.poll("slot-poller", pool) + model.poll("job-poller", pool))
    model.drain()
    model.now += 3600
    for cycle in range(NOW + 60, NOW + 3000, 60):
        model.append_all(model.poll("slot-poller", pool, cycle))
    model.drain()
    findings = [each for each in model.events(Finding) if each.kind == "backlog_full"]
    assert model.health.counters["polls_dropped"] == len(findings) > 0
    assert any("condor.backlog_bytes" in each for each in model.health.problems())
