"""Which pool is a schedd's home, in each form of address and with each kind of evidence."""

from itertools import permutations

import pytest

from jobtide.runtime.settings import Pool
from jobtide.sources.condor.ads import AdReader
from jobtide.sources.condor.homes import Homes, SurveyAd

A = Pool(collector="cm-a.example.org", name="a")
B = Pool(collector="cm-b.example.org", name="b")


def ad(my_type, **attributes):
    return AdReader(SurveyAd).read({"MyType": my_type, **attributes})


def schedd(collector_host, name="ap1", **attributes):
    return ad("Scheduler", Name=name, CollectorHost=collector_host, **attributes)


def submitter(tag="", name="ap1"):
    return ad("Submitter", ScheddName=name, SubmitterTag=tag)


def slot(collector_host):
    return ad("Machine", COLLECTOR_HOST_STRING=collector_host)


def home_after_survey(of, *survey, pool=B, resolved=None):
    homes = Homes([pool])
    homes.resolved = resolved or {}
    homes.learn(pool, [of, *survey])
    return homes.home_of(of, [pool]).label


@pytest.mark.parametrize(
    ("configured", "written"),
    [
        ("cm.example.org", "CM.Example.ORG"),
        ("cm.example.org", "cm.example.org:9618"),
        ("cm.example.org:9618", "cm.example.org."),
        ("cm.example.org", "cm"),
        ("cm:9620", "cm.example.org:9620"),
        ("cm.example.org", "cm.example.org:9618?sock=collector"),
        ("cm.example.org", "cm.example.org?sock=collector7"),
        ("cm.example.org", "<192.0.2.1:9618?addrs=192.0.2.1-9618&alias=cm.example.org&noUDP>"),
        ("<192.0.2.1:9618?sock=collector>", "192.0.2.1"),
        ("[2001:db8::1]:9618", "<192.0.2.1:9618?addrs=192.0.2.1-9618+[2001-db8--1]-9618>"),
        ("[2001:DB8:0::1]", "<[2001:db8::1]:9618>"),
        ("2001:db8::1", "[2001:db8::1]:9618"),
        ("192.0.2.1", "[::ffff:192.0.2.1]"),
        ("localhost:9620", "127.0.0.1:9620"),
        ("cm2.example.org", "cm1.example.org, cm2.example.org"),
        (("cm1.example.org", "cm2.example.org"), "cm2.example.org cm1.example.org"),
        ("192.0.2.7", "known.example.org"),
        ("alias.example.org", "known.example.org"),
        ("known.example.org", "192.0.2.7:9618"),
    ],
)
def test_the_home_is_found_in_any_order_while_only_another_pool_answers(configured, written):
    home = Pool(collector=configured, name="z")
    for pools in permutations([home, B]):
        homes = Homes(pools)
        homes.resolved = {"known.example.org": ["192.0.2.7"], "alias.example.org": ["192.0.2.7"]}
        assert homes.home_of(schedd(written), [B]) == home


@pytest.mark.parametrize(
    "written",
    ["cm-a.example.org:9619", "cm-a.example.com", "cm", "192.0.2.1", "", "<>", ":", "[?&=", "a:²"],
)
def test_another_address_is_not_the_pools(written):
    assert Homes([A]).pool_at(written) is None


def test_two_collectors_behind_one_port_are_told_apart_by_their_sockets():
    pools = [Pool(collector=f"cm.example.org?sock={name}") for name in ("one", "two")]
    assert Homes(pools).pool_at("<192.0.2.1:9618?alias=cm.example.org&sock=two>") == pools[1]


def test_a_short_name_that_fits_two_pools_names_neither():
    assert (
        Homes([Pool(collector=f"cm.example.{top}") for top in ("org", "com")]).pool_at("cm") is None
    )


def test_a_schedd_that_reports_to_two_pools_belongs_to_the_first_that_it_names():
    both = schedd("cm-b.example.org, cm-a.example.org")
    assert Homes([A, B]).home_of(both, [A]) == B


def test_the_loopback_in_a_schedds_ad_is_the_schedds_host():
    here = Pool(collector="localhost", name="here")
    on_its_collector = schedd("127.0.0.1", MyAddress="<192.0.2.1:9618?alias=cm-a.example.org>")
    assert Homes([here, A]).home_of(on_its_collector, [here]) == A


@pytest.mark.parametrize(
    "survey",
    [
        [],
        [submitter(), slot("other.example.org")],
        [slot("inside.example.org")],
        [slot("192.0.2.1")],
        [slot("cm")],
        [slot("other.example.org"), schedd("inside.example.org", "ap2"), submitter(name="ap2")],
        [
            slot("other.example.org"),
            ad("Collector", MyAddress="<192.0.2.1:9618>", Machine="Inside"),
        ],
        [ad("Collector", MyAddress="<192.0.2.1:9618?alias=pod.example.org>")],
    ],
)
def test_a_single_pool_keeps_a_schedd_that_spells_it_otherwise(survey):
    assert home_after_survey(schedd("inside.example.org"), *survey) == "b"


@pytest.mark.parametrize(
    ("visitor", "survey"),
    [
        (schedd("cm-a"), [submitter("cm-b.example.org")]),
        (schedd("cm-b"), [submitter("cm-b.example.org")]),
        (schedd("cm-a", TotalJobAds=3), [submitter(name="own")]),
        (schedd("cm-a.example.org"), [slot("cm-b.example.org")]),
        (schedd("cm-a.example.org"), [schedd("cm-b.example.org", "own"), submitter(name="own")]),
        (schedd("192.0.2.1"), [slot("192.0.2.2")]),
    ],
)
def test_a_schedd_that_only_flocks_here_has_a_home_that_is_not_configured(visitor, survey):
    assert home_after_survey(visitor, *survey) == visitor.collector_host


def test_an_idle_schedd_is_known_to_flock_here_by_its_history():
    homes, ap1 = Homes([B]), schedd("cm-a")
    assert homes.home_of(ap1, [B]) == B
    homes.learn_of_runs(ap1, [B])
    assert homes.home_of(ap1, [B]).label == "cm-a"


def test_a_schedd_that_also_flocks_to_its_own_pool_is_at_home_there():
    assert home_after_survey(schedd("cm-b.example.org"), submitter("cm-b.example.org")) == "b"


def test_what_a_survey_showed_holds_once_the_queue_is_empty_and_the_home_is_down():
    homes, ap1 = Homes([A, B]), schedd("inside")
    homes.learn(B, [ap1, submitter()])
    homes.learn(B, [ap1])
    assert homes.home_of(ap1, [A]) == B


def test_a_pool_that_was_not_picked_counts_unless_it_is_the_picked_one_spelt_otherwise():
    picked = Pool(collector="cm-a.example.org:9618")
    homes = Homes([picked], other_pools=[A, B])
    assert [homes.pool_at(pool.collector) for pool in (A, B)] == [picked, B]
