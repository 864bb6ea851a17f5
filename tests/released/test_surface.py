"""Nothing that a release offered may disappear. What is added fails no test here."""

import pytest

from tests.released import surface


@pytest.mark.parametrize("name", surface.PARTS)
def test_what_was_released_still_holds(name):
    released = surface.released(name)
    assert released, "run: python -m tests.released"
    lost = sorted(released - surface.PARTS[name]())
    assert not lost, "\n".join([f"no longer true of surface/{name}.txt:", *lost])


def test_a_released_command_needs_no_new_flag_or_argument():
    released = surface.released("commands")
    required = {
        f"{name} {label}"
        for name, parameters in surface.all_commands()
        for label, parameter in surface.labelled(parameters)
        if name in released and parameter.required
    }
    assert required <= {
        "jobtide job argument 1",
        "jobtide lifecycle-reporter --log",
        "jobtide report --out",
        "jobtide stat argument 1",
        "jobtide tail argument 1",
        "jobtide wrap argument 1",
    }
