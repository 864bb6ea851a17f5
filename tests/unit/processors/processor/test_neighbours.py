"""Several pairs of pollers on one bus: with labels, and with pools of one name."""

import os
import random

import pytest
from msgspec.structs import replace

from jobtide.events import Finding
from jobtide.runtime.settings import Pool
from tests.support import jobtide
from tests.support.ads import NOW, Cluster, job, settings, slot, write_pool
from tests.support.model import Model

POLLERS = ("slot-poller", "job-poller")
SEEDS = range(6)


class Site:
    """A pool in which one owner runs `cores` jobs, and its two pollers."""

    def __init__(self, site, owner, cores, label=None, pool="cm"):
        schedd = f"{owner}.example.org"
        slots = [slot(n, schedd, RemoteOwner=f"{owner}@example.org") for n in range(cores)]
        jobs = [job(n, schedd, Owner=owner) for n in range(cores)]
        self.cluster = Cluster({Pool(collector=pool, site=site): slots}, jobs, schedds=[schedd])
        self.label, self.owner = label, owner
        base = f"collect.condor.{site}.{pool}"
        self.right = {f"{base}.metrics.cores": cores, f"{base}.owner.{owner}.cores": cores}

    def poll(self, model, poller):
        """As from one process, whose poll ids all begin alike."""
        sent = model.poll(poller, self.cluster, model.now, self.label)
        return [(at, replace(e, poll_id=f"{self.owner}-{e.poll_id}")) for at, e in sent]


def run(model, sites, numbers, seed=0, restarts=False):
    """In each cycle the polls reach each partition in an order of their own."""
    chance = random.Random(seed)
    for number in numbers:
        model.now = NOW + 60 * number
        polls = [site.poll(model, poller) for site in sites for poller in POLLERS]
        for partition in range(model.count):
            for sent in chance.sample(polls, len(polls)):
                model.append_all(each for each in sent if each[0] == partition)
        model.wait(59)
        for at in model.inputs if restarts else ():
            model.commit(at)
            model.restart(at)


def cores(model, number):
    values = model.values(NOW + 60 * number).items()
    kinds = (".metrics.", ".owner.")
    return {p: v for p, v in values if p.endswith(".cores") and any(k in p for k in kinds)}


def clashes(model):
    return [each.detail for each in model.events(Finding) if each.kind == "name_clash"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("own", [{}, {"label": "east"}])
def test_pollers_with_labels_need_no_setting_in_the_processor(own, seed):
    sites = [Site("lab", "ana", 3, "east", "cm1"), Site("lab", "bob", 5, "west", "cm2")]
    model = Model(settings(condor=own))
    run(model, sites, range(5), seed, restarts=seed % 2)
    both = sites[0].right | sites[1].right
    assert cores(model, 0).items() <= both.items()
    assert [cores(model, number) for number in range(1, 5)] == [both] * 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_listed_poller_without_a_label_is_awaited_beside_one_with_a_label(seed):
    sites = [Site("lab", "ana", 3, None, "cm1"), Site("lab", "bob", 5, "west", "cm2")]
    listed = [*POLLERS, *(f"{poller}:west" for poller in POLLERS)]
    model = Model(settings(processor={"expect": listed}))
    run(model, sites, range(4), seed, restarts=True)
    assert [cores(model, number) for number in range(4)] == [sites[0].right | sites[1].right] * 4
    run(model, sites[1:], range(4, 8), seed)
    details = [each.detail for each in model.events(Finding) if each.kind == "poller_missing"]
    assert f"slot-poller ended no poll in cycle {NOW + 240}" in details


@pytest.mark.parametrize(("label", "is_warned"), [("east", False), ("west", True)])
def test_a_poller_says_at_start_up_that_the_expected_list_lacks_it(tmp_path, label, is_warned):
    given = {"JOBTIDE_CONDOR_LABEL": label, "JOBTIDE_PROCESSOR_EXPECT": "slot-poller:east"}
    source = write_pool(tmp_path, [slot()], [])
    result = jobtide("slot-poller", *source, "--once", "--print", env=os.environ | given)
    assert (f"processor.expect lacks slot-poller:{label}" in result.stderr) == is_warned


def test_a_label_that_comes_and_goes_leaves_the_other_pool_whole():
    east, west = Site("lab", "ana", 3, "east", "cm1"), Site("lab", "bob", 5, "west", "cm2")
    model = Model(settings())
    run(model, [east], range(3))
    run(model, [east, west], range(3, 7))
    run(model, [east], range(7, 16))
    both = east.right | west.right
    assert [cores(model, n) for n in range(16)] == [east.right] * 4 + [both] * 3 + [east.right] * 9
    details = [each.detail for each in model.events(Finding) if each.kind == "poller_missing"]
    assert f"slot-poller:west ended no poll in cycle {NOW + 420}" in details


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("labels", [(None, None), ("a", "b")])
def test_two_sites_with_pools_of_one_name_are_both_right(labels, seed):
    sites = [Site("north", "ana", 3, labels[0]), Site("south", "bob", 5, labels[1])]
    model = Model(settings())
    run(model, sites, range(5), seed, restarts=seed % 2)
    both = sites[0].right | sites[1].right
    assert cores(model, 0).items() <= both.items()
    assert [cores(model, number) for number in range(1, 5)] == [both] * 4
    assert any("condor.label" in detail for detail in clashes(model)) == (labels[0] is None)


@pytest.mark.parametrize("labels", [(None, None), ("a", "b")])
@pytest.mark.parametrize("fault", ["collector", "pollers"])
@pytest.mark.parametrize("failing", [0, 1])
def test_a_site_that_fails_gets_no_zeros_from_its_namesake(labels, fault, failing):
    sites = [Site("north", "ana", 3, labels[0]), Site("south", "bob", 5, labels[1])]
    other = sites[1 - failing]
    model = Model(settings())
    run(model, sites, range(3))
    sites[failing].cluster.down = ["cm"]
    run(model, sites if fault == "collector" else [other], range(3, 12))
    assert [cores(model, number) for number in range(3, 10)] == [other.right] * 7


@pytest.mark.parametrize("seed", SEEDS)
def test_a_second_pool_of_one_name_and_site_is_refused(seed):
    first, second = Site("lab", "ana", 3, "a"), Site("lab", "bob", 5, "b")
    model = Model(settings())
    run(model, [first, second], range(4), seed)
    assert [cores(model, number) for number in range(1, 4)] == [first.right] * 3
    assert "give its entry in [[pools]] another name or site" in clashes(model)[-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_of_two_pollers_with_nothing_to_tell_them_apart_the_same_one_keeps_counting(seed):
    first, second = Site("lab", "ana", 3), Site("lab", "bob", 5)
    model = Model(settings())
    run(model, [first, second], range(2), seed)
    assert not clashes(model)
    run(model, [first, second], range(2, 8), seed)
    assert "its own condor.label" in clashes(model)[0]
    assert [cores(model, number) for number in range(3, 8)] == [first.right] * 5

    run(model, [second], range(8, 11), seed)
    assert cores(model, 10) == second.right
