import pytest
from msgspec.structs import replace
from rich.console import Console

from jobtide.tools.top.table import cycle_view
from tests.support.ads import NOW, Cluster, collected, job, slot
from tests.support.efficiency import seen


def screen(slots, ads, jobs=()):
    console = Console(width=120)
    with console.capture() as capture:
        console.print(cycle_view(NOW, collected(Cluster(slots, ads))[0], "collect", jobs))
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


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "1.5 now"),
        ({"used_cores_age_seconds": 200}, "1.5 00:03:20 ago"),
        (
            {"used_cores": None, "cpu_seconds": 60, "window_seconds": 60},
            "1.0 average to 00:09:00 ago",
        ),
    ],
)
def test_a_jobs_idle_cores_say_how_old_they_are(fields, words):
    assert f"j ana 2 {words}" in screen([], [], [replace(seen(10, 0.5), **fields)])
