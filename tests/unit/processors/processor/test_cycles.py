"""The cycle protocol: both stages together."""

import random

from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jobtide.events import DeadLetter, Finding, Job, JobEfficiency, Metric, PollEnd, Slot
from tests.support import strategies
from tests.support.ads import NOW, Cluster, P, collected, job, settings, slot
from tests.support.model import Model

SEVEN = Cluster([slot(n) for n in range(7)], [job(n) for n in range(7)])

clusters = st.builds(
    Cluster,
    strategies.slots,
    strategies.jobs,
    down=st.sampled_from([(), (), (), ("ap2.example.org",), ("cm.example.org",)]),
    schedds=st.just(strategies.SCHEDDS),
)


@hypothesis_settings(max_examples=150)
@given(st.lists(clusters, min_size=1, max_size=3), st.integers(1, 7), st.booleans(), st.integers())
def test_pipeline_and_collect_agree_through_duplicates_and_restarts(
    pools, partitions, legacy, seed
):
    chance = random.Random(seed)
    model = Model(settings(legacy=legacy), partitions)
    cycles = {NOW + 60 * n: pool for n, pool in enumerate(pools)}
    streams = {}
    for poller in ("slot-poller", "job-poller"):
        for cycle, pool in cycles.items():
            sent = model.poll(poller, pool, cycle)
            if chance.random() < 0.3:  # killed before its end, when the pool looked different
                sent = [
                    each
                    for each in model.poll(poller, SEVEN, cycle)
                    if not isinstance(each[1], PollEnd)
                ] + sent
            if chance.random() < 0.3:  # restarted after its end
                sent += model.poll(poller, SEVEN, cycle)
            for partition, event in sent:
                streams.setdefault((poller, partition), []).append((partition, event))
    delivered = []
    while streams:
        key = chance.choice(sorted(streams))
        delivered.append(streams[key].pop(0))
        if not streams[key]:
            del streams[key]
        model.append(*delivered[-1])
        if chance.random() < 0.15:
            model.append(*chance.choice(delivered))
        for _ in range(chance.randrange(5)):
            at, luck = chance.choice(model.inputs), chance.random()
            if luck < 0.1:
                model.step(at, crash_after=chance.randrange(4))
            elif luck < 0.3:
                model.commit(at)
            else:
                model.step(at)
    model.drain()

    for cycle, pool in cycles.items():
        expected, _ = collected(pool, cycle, legacy=legacy)
        written = model.values(cycle)
        closing = {path: written.pop(path) for path in written.keys() - expected.keys()}
        assert written == expected
        assert not any(closing.values())
        assert not (closing and (legacy or cycle == NOW))
    assert not model.events(DeadLetter)


def test_two_partitions_with_3_and_4_give_one_point_at_the_cycles_time():
    model = Model(settings())
    for poller in ("slot-poller", "job-poller"):
        for partition, event in model.poll(poller, SEVEN):
            model.now += 4  # the poll crosses a minute
            model.append(partition, event)
    model.drain()
    held = [sum(b"slot1_" in m.value() for m in model.logs["observations", n]) // 2 for n in (0, 1)]
    assert all(held)
    points = [(m.cycle, m.value) for m in model.events(Metric) if m.path == f"{P}.metrics.cores"]
    assert points == [(NOW, 7)]


def test_a_schedd_that_refuses_one_poll_ends_no_job():
    model = Model(settings())
    model.cycle(SEVEN)
    model.cycle(Cluster(SEVEN.slots, down=["ap1.example.org"]), NOW + 60)
    values = model.values(NOW + 60)
    assert values["collect.jobtide.source.schedd.ap1_example_org.up"] == 0
    assert [values[f"{P}.join.{n}"] for n in ("coverage", "unknown", "slot_only")] == [0, 7, 0]
    assert f"{P}.owner.ana.cores" not in values
    assert [f.detail for f in model.events(Finding)] == ["schedd ap1.example.org: refused"]


def test_a_count_that_ends_gets_one_zero_after_a_complete_poll_even_across_a_restart():
    model = Model(settings())
    model.cycle(SEVEN)
    for at in model.inputs:
        model.commit(at)
        model.restart(at)
    model.cycle(Cluster(down=["cm.example.org"]), NOW + 60)
    model.cycle(Cluster(), NOW + 120)
    model.cycle(Cluster(), NOW + 180)
    points = [
        (m.cycle - NOW, m.value) for m in model.events(Metric) if m.path == f"{P}.owner.ana.cores"
    ]
    assert points == [(0, 7), (120, 0)]
    assert f"{P}.owner.ana.efficiency" not in model.values(NOW + 120)


def test_polls_that_differ_between_partitions_give_a_gap_and_a_finding():
    model = Model(settings())
    one, other = (model.poll("slot-poller", SEVEN) for _ in range(2))
    model.append_all(
        [each for each in one if each[0] == 0] + other + model.poll("job-poller", SEVEN)
    )
    model.drain()
    assert (model.values(), model.kinds()) == ({}, {"cycle_gap"})


def test_a_partition_that_skips_a_cycle_gives_a_gap_and_a_finding():
    model = Model(settings())
    for poller in ("slot-poller", "job-poller"):
        model.append_all(each for each in model.poll(poller, SEVEN) if each[0] == 0)
    model.cycle(SEVEN, NOW + 60)
    assert (model.values(), model.kinds()) == ({}, {"cycle_gap"})
    assert model.values(NOW + 60)[f"{P}.metrics.cores"] == 7


def lose_one(kind):
    model = Model(settings())
    sent = model.poll("slot-poller", SEVEN) + model.poll("job-poller", SEVEN)
    sent.remove(next(each for each in sent if isinstance(each[1], kind)))
    model.append_all(sent)
    model.wait(119)
    assert model.values() == {}
    model.wait(1)
    return model.values()


def test_a_lost_slot_leaves_a_gap_in_its_pool():
    values = lose_one(Slot)
    assert values["collect.jobtide.source.collector.cm_example_org.up"] == 0
    assert not [path for path in values if path.startswith(P)]


def test_a_lost_job_marks_its_schedd_and_is_not_slot_only():
    values = lose_one(Job)
    assert values["collect.jobtide.source.schedd.ap1_example_org.up"] == 0
    assert (values[f"{P}.join.slot_only"], values[f"{P}.slots.Busy"]) == (0, 7)
    assert values[f"{P}.join.coverage"] < 100


def test_a_backlog_is_timed_by_its_records_and_later_events_are_counted():
    model = Model(settings(), partitions=1)
    model.append_all(model.poll("slot-poller", SEVEN))
    model.now += 121
    model.append_all(model.poll("job-poller", SEVEN))
    model.drain()
    assert model.values()[f"{P}.join.coverage"] == 0
    assert model.kinds() == {"poller_missing", "late_events"}
    assert any("dropped 9 events" in finding.detail for finding in model.events(Finding))


def test_a_poll_from_the_future_does_not_block_the_present():
    model = Model(settings())
    for poller in ("slot-poller", "job-poller"):
        model.append_all(model.poll(poller, SEVEN, NOW + 3600))
    model.cycle(SEVEN)
    assert (model.values()[f"{P}.metrics.cores"], model.kinds()) == (7, {"clock_skew"})


def test_replay_after_a_commit_repeats_nothing():
    model = Model(settings(), partitions=1)
    model.append_all(model.poll("slot-poller", SEVEN, NOW + 60))
    model.append_bytes(("observations", 0), b"junk")
    model.cycle(SEVEN)
    for at in model.inputs:
        model.commit(at)
        model.restart(at)
    model.append_all(model.poll("job-poller", SEVEN, NOW + 60))
    model.drain()
    assert [len(model.events(kind)) for kind in (JobEfficiency, DeadLetter, Finding)] == [14, 1, 0]
    assert len(model.events(Metric)) == len(model.values()) + len(model.values(NOW + 60))


def test_pollers_with_labels_share_the_work():
    model = Model(settings(processor={"expect": ["slot-poller:east", "job-poller"]}))
    for partition, event in model.poll("slot-poller", SEVEN) + model.poll("job-poller", SEVEN):
        if isinstance(event, PollEnd) and event.poller == "slot-poller":
            event = replace(event, poller="slot-poller:east")
        model.append(partition, event)
    model.drain()
    assert model.values()[f"{P}.metrics.cores"] == 7


def test_large_sums_travel_in_chunks_under_a_megabyte():
    count = 4000
    jobs = [job(n, RemoteHost=f"slot1@{n:0200}") for n in range(count)]
    model = Model(settings(), partitions=1)
    model.cycle(Cluster([slot(n) for n in range(count)], jobs))
    sizes = [len(message.value()) for message in model.logs["internal.sums", 0]]
    assert sum(sizes) > 1_000_000 > max(sizes)
    assert sum(".host." in path and path.endswith(".cores") for path in model.values()) == count
