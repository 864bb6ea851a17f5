"""Nothing that a release offered may disappear. What is added fails no test here."""

import re

import pytest

from tests.released import current, surface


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


def test_a_released_service_needs_no_topic_that_its_released_acls_lack():
    """A site that upgrades without new topics and ACLs may lose a new feature, not a service."""
    granted = {}
    for line in surface.released("topics"):
        if grant := re.search(r"User:(\S+) .* --topic jobtide\.(\S+)", line):
            granted.setdefault(grant[1], set()).add(grant[2])
    required = current.required_topics()

    assert "processor" in granted
    assert {name: required[name] - granted[name] for name in granted} == {
        name: set() for name in granted
    }
