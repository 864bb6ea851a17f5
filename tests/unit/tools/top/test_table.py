from rich.console import Console

from jobtide.tools.top.table import cycle_view
from tests.support.ads import NOW, Cluster, P, collected, job, slot


def screen(values):
    console = Console(width=100)
    with console.capture() as capture:
        console.print(cycle_view(NOW, values, "collect", [], {}))
    return [" ".join(line.split()) for line in capture.get().splitlines()[1:]]


def test_the_screen_has_each_pool_with_its_owners_and_the_sources_that_are_down_first():
    cluster = Cluster([slot(Cpus=4)], [job()], down=["b"], schedds=["ap1.example.org", "b"])
    assert [line for line in screen(collected(cluster)[0]) if line][:8] == [
        "sources down: 1",
        "condor site cm_example_org",
        "slots 1 busy, 0 idle; cpus 4 busy, 0 idle; coverage 100 % of jobs",
        "efficiency 22 % over 4 of 4 cores; use now not measured",
        "owner cores efficiency measured use now measured idle cores age",
        "ana 4 22 % 4 of 4 - - 3.1",
        "source state ads seconds",
        "schedd b DOWN - 0.00",
    ]


def test_the_series_of_a_later_release_change_nothing():
    values, _ = collected(Cluster([slot()], [job()]))
    later = [f"{P}.black_holes", f"{P}.partition.gpu.cores", "collect.jobtide.new.a.b.c"]
    assert screen(values | dict.fromkeys(later, 1)) == screen(values)


def test_control_characters_in_a_path_are_shown_escaped():
    values, _ = collected(Cluster([slot()], [job()]))
    names = ("ana", "cm_example_org", "ap1_example_org")
    for name in names:
        values = {path.replace(name, f"{name}\x1bc"): value for path, value in values.items()}
    text = "\n".join(screen(values))
    assert "\x1b" not in text
    assert all(f"{name}\\x1bc" in text for name in names)
