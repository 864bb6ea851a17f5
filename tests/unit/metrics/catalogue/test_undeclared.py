"""Totals from a later release, whose names or kinds the catalogue lacks."""

import pytest

from jobtide.events import Figures, Source
from jobtide.metrics.join import Observed, join
from jobtide.metrics.points import points
from jobtide.metrics.rules import Rules
from jobtide.metrics.sums import SeriesGroup, Sums
from jobtide.processors.processor.closing_zeros import ClosingZeros
from tests.support.ads import NOW, settings

COLLECTOR = Source(kind="collector", name="cm", site="site")


def points_of(rows, **values):
    sums = Sums()
    for kind, name, totals in rows:
        sums.add(SeriesGroup("cm", "condor.site.cm", kind, name), totals)
    return [each for each in points(sums, [COLLECTOR], Rules(settings(**values))) if each.kind]


def by_path(found):
    return {each.path.removeprefix("collect.condor.site.cm."): each.value for each in found}


def test_an_undeclared_total_is_added_unless_it_is_a_longest():
    rows = [("queue.total", "", {"new": n, "longest_new": n}) for n in (2, 3)]
    assert by_path(points_of(rows)) == {"queue.total.new": 5, "queue.total.longest_new": 3}


def test_declared_totals_keep_their_meaning_in_an_undeclared_kind():
    totals = {"cores": 2, "cputime": 1000, "corewallclocktime": 4000, "new": 1}
    found = points_of([("rack", "gpu", totals)])
    assert by_path(found) == {
        "rack.gpu.cores": 2,
        "rack.gpu.cputime": 1,
        "rack.gpu.corewallclocktime": 4,
        "rack.gpu.new": 1,
        "rack.gpu.efficiency": 25,
    }
    zeros = ClosingZeros(60)
    zeros.after(NOW, found, {"cm"})
    assert by_path(zeros.after(NOW + 60, [], {"cm"})) == {"rack.gpu.cores": 0}


@pytest.mark.parametrize(
    ("kind", "names"),
    [("queue.new", ["a", "_other"]), ("priority.new", "ab"), ("daemon.new", "ab")],
)
def test_an_undeclared_kind_is_folded_unless_it_is_of_priorities_or_daemons(kind, names):
    found = points_of([(kind, name, {"new": 1}) for name in "ab"], metrics={"max_series": 1})
    assert list(by_path(found)) == [f"{kind}.{name}.new" for name in names]


def test_figures_of_an_undeclared_kind_follow_the_owner_and_schedd_switches():
    observed = Observed(NOW)
    common = {"cycle": NOW, "poll_id": "poll", "pool": "cm", "name": "a", "values": {"new": 1}}
    new_kinds = ["new.owner", "new.schedd", "new.account", "new"]
    observed.add(COLLECTOR, [Figures(kind=kind, **common) for kind in new_kinds])
    sums = join(observed, Rules(settings(metrics={"groups": []}))).sums
    assert [group.kind for group in sums if group.kind in new_kinds] == ["new.account", "new"]
