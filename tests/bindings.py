"""A pytest plugin that marks the tests which use HTCondor's bindings, so that none is forgotten.

Run as a program, it prints the oldest version of the bindings that pyproject.toml allows.
"""

import inspect
import re
import sys
import tomllib
from functools import cache

import pytest

from tests.support import ROOT

_NAMES_THE_BINDINGS = re.compile(r"\b(htcondor2|classad2)\b|\bCondorPool\(")


def oldest_allowed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (requirement,) = project["optional-dependencies"]["condor"]
    return re.match(r"htcondor>=([\d.]+)", requirement)[1]


def pytest_addoption(parser):
    text = "Fail unless HTCondor's bindings are the oldest that pyproject.toml allows."
    parser.addoption("--oldest-bindings", action="store_true", help=text)


def pytest_sessionstart(session):
    if session.config.getoption("oldest_bindings"):
        from jobtide.sources.condor.bindings import htcondor2

        in_use = htcondor2.version().split()[1]
        if in_use != oldest_allowed():
            raise pytest.UsageError(f"the bindings are {in_use}, not {oldest_allowed()}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test counts if it has the `condor` fixture, or if its module or a helper names them."""
    for item in items:
        if "_condor" in item.fixturenames or _uses_bindings(item.module):
            item.add_marker("bindings")


@cache
def _uses_bindings(module):
    origins = {
        each if inspect.ismodule(each) else sys.modules.get(getattr(each, "__module__", None))
        for each in vars(module).values()
    }
    ours = [each for each in origins if each and each.__name__.startswith(("tests.", "jobtide."))]
    return any(map(_names_bindings, (module, *ours)))


@cache
def _names_bindings(module):
    return bool(_NAMES_THE_BINDINGS.search(inspect.getsource(module)))


if __name__ == "__main__":
    print(oldest_allowed())
