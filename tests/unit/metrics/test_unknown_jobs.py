"""The counts of slots by owner and account, while the slots' jobs are unknown."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.ads import NOW, Cluster, P, collected, job, settings, slot
from tests.support.model import Model

DOWN = ["ap1.example.org"]
IN_GROUP = {"AccountingGroup": "g.ana@example.org"}


def slot_counts(values):
    return {
        path.removeprefix(f"{P}."): value
        for path, value in values.items()
        if path.endswith((".Running", ".Cores"))
    }


def test_an_account_that_only_some_slots_name_is_a_gap_while_the_job_poller_is_absent():
    slots = [slot(n, **(IN_GROUP if n < 25 else {})) for n in range(30)]
    cluster = Cluster(slots, [job(n, AcctGroup="g") for n in range(30)])
    model = Model(settings(), partitions=7)
    model.cycle(cluster)
    model.now = NOW + 60
    model.append_all(model.poll("slot-poller", cluster, NOW + 60))
    model.wait(120)
    assert model.values()[f"{P}.account.g.Running"] == 30
    assert slot_counts(model.values(NOW + 60)) == {"owner.ana.Running": 30, "owner.ana.Cores": 30}


def test_slots_that_name_their_account_count_without_their_jobs():
    values, _ = collected(Cluster([slot(n, **IN_GROUP) for n in range(3)], down=DOWN))
    assert values[f"{P}.account.g.Running"] == 3


def test_owners_are_a_gap_and_get_no_zero_while_a_slot_without_an_owner_lacks_its_job():
    slots = [slot(1), slot(2, RemoteOwner=None)]
    model = Model(settings())
    model.cycle(Cluster(slots, [job(1), job(2)]))
    model.cycle(Cluster(slots, down=DOWN), NOW + 60)
    model.cycle(Cluster(), NOW + 120)
    assert model.values()[f"{P}.owner.ana.Running"] == 2
    assert slot_counts(model.values(NOW + 60)) == {}
    assert model.values(NOW + 120)[f"{P}.owner.ana.Running"] == 0


def test_the_legacy_rules_count_by_the_slots_alone():
    values, _ = collected(Cluster([slot(1, **IN_GROUP), slot(2)], down=DOWN), legacy=True)
    assert values[f"{P}.account.g.Running"] == 1


claims = st.tuples(
    st.sampled_from(["ana", "first.last"]),
    st.sampled_from(["ana", "first.last", "nobody", None]),
    st.sampled_from(["g", "g.sub", None]),
    st.booleans(),
)


@given(st.lists(claims, min_size=1, max_size=4))
def test_each_count_is_the_same_without_the_jobs_or_is_a_gap(claims):
    slots, jobs = [], []
    for number, (owner, remote_owner, group, is_on_slot) in enumerate(claims):
        full = group and f"{group}.{owner}"
        slots.append(
            slot(
                number,
                RemoteOwner=remote_owner and f"{remote_owner}@example.org",
                AccountingGroup=f"{full}@example.org" if full and is_on_slot else None,
            )
        )
        jobs.append(job(number, Owner=owner, AcctGroup=group, AccountingGroup=full))
    whole, _ = collected(Cluster(slots, jobs))
    without, _ = collected(Cluster(slots, down=DOWN))
    assert slot_counts(without).items() <= slot_counts(whole).items()
