import pytest
from msgspec.structs import replace
from rich.console import Console

from jobtide.metrics.join import join
from jobtide.metrics.rules import Rules
from jobtide.tools.collect import observe
from jobtide.tools.top.owners import Owners
from jobtide.tools.top.table import cycle_view
from tests.support.ads import NOW, Cluster, collected, job, settings, slot
from tests.support.efficiency import seen


def screen(slots, ads, jobs=(), width=120):
    console, owners = Console(width=width), Owners()
    for event in jobs:
        owners.add(event)
    with console.capture() as capture:
        values = collected(Cluster(slots, ads))[0]
        console.print(cycle_view(NOW, values, "collect", jobs, owners.pop(NOW)))
    return [" ".join(line.split()) for line in capture.get().splitlines()]


def test_the_measured_share_stands_beside_each_figure_and_the_worst_waster_is_first():
    slots = [
        slot(1, Cpus=3, CPUsUsage=0.36),
        slot(2, Cpus=16, CPUsUsage=1.0, RemoteOwner="waster@example.org"),
        slot(3, Cpus=2, RemoteOwner="cy@example.org"),
    ]
    lines = screen(slots, [job(1, cpu=36), job(2, cpu=0), job(3, cpu=0)])
    assert "efficiency 12 % over 3 of 21 cores; use now 7 % over 19 of 21 cores" in lines
    first = lines.index("waster 16 - - 6 % 16 of 16 15.0")
    assert lines[first + 1 : first + 3] == ["ana 3 12 % 3 of 3 12 % 3 of 3 2.6", "cy 2 - - - - -"]


def test_an_owner_ranks_by_efficiency_where_that_covers_more_cores():
    lines = screen([slot(1, Cpus=8), slot(2, CPUsUsage=1.0)], [job(1, cpu=80), job(2, cpu=100)])
    assert "ana 9 20 % 9 of 9 100 % 1 of 9 7.2" in lines


def screen_with_events(slots, ads):
    """Each event comes twice, and the terminal has 80 columns."""
    events = join(observe(Cluster(slots, ads), NOW, settings()), Rules(settings())).efficiencies
    return screen(slots, ads, events * 2, width=80)


def test_one_jobs_overuse_does_not_hide_the_idle_cores_of_the_owners_others():
    slots = [slot(1, CPUsUsage=8.0), slot(2, Cpus=8, CPUsUsage=1.0)]
    lines = screen_with_events(slots, [job(1, cpu=800), job(2, cpu=100)])
    assert "ana 9 12 % 8 of 9 100 % 9 of 9 7.0" in lines


def test_the_age_of_the_oldest_sample_stands_beside_the_pool_and_the_owner():
    old = job(cpu=4, age=2 * 86400 + 8, StatsLifetimeStarter=8)
    lines = screen_with_events([slot()], [old])
    assert "condor site cm_example_org samples up to 2d old" in lines
    assert "ana 1 50 % 1 of 1 - - 0.5 2d" in lines


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "1.5 now"),
        ({"suspended": True}, "1.5 suspended"),
        ({"used_cores_age_seconds": 200}, "1.5 00:03:20 ago"),
        (
            {"used_cores": None, "cpu_seconds": 60, "window_seconds": 60},
            "1.0 average, 00:09:00 old",
        ),
    ],
)
def test_a_jobs_idle_cores_say_how_old_they_are(fields, words):
    assert f"j ana 2 {words}" in screen([], [], [replace(seen(10, 0.5), **fields)])
