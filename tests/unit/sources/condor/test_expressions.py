"""Our arithmetic for ads in files, against HTCondor's own."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jobtide.sources.condor.ads import MAX_NUMBER
from jobtide.sources.condor.expressions import as_expression, evaluate

ATTRIBUTES = {"Cpus": 3, "Share": 0.25, "Twice": as_expression("2 * Cpus"), "Name": "x"}
TERMS = st.sampled_from(["0", "1", "7", "3600", "2.5", "1e3", "cpus", "Share", "Twice"])
WELL_FORMED = st.recursive(
    TERMS,
    lambda inner: (
        st.tuples(inner, st.sampled_from([" + ", "-", " * ", "/"]), inner).map("".join)
        | inner.map("({})".format)
        | inner.map("-{}".format)
    ),
    max_leaves=4,
)
PIECES = [
    "Name",
    "Absent",
    "true",
    "True",
    "None",
    "not",
    "if",
    "010",
    "00",
    "1_0",
    "1.",
    "**",
    "//",
]
NOISE = st.lists(TERMS | st.sampled_from([*PIECES, *"+-*/(). e"]), max_size=6).map("".join)


def usable(value):
    return value if type(value) in (int, float) and abs(value) <= MAX_NUMBER else None


def by_htcondor(source):
    classad2 = pytest.importorskip("classad2", reason="HTCondor's bindings exist only for Linux")
    try:
        ad = classad2.ClassAd(
            f'[Cpus = 3; Share = 0.25; Twice = 2 * Cpus; Name = "x"; It = {source}]'
        )
    except classad2.ClassAdException:
        return None
    return usable(ad.eval("It"))


@given(WELL_FORMED)
def test_arithmetic_gives_what_htcondor_gives(source):
    assert usable(evaluate(source, ATTRIBUTES)) == by_htcondor(source)


@given(NOISE)
@example("-True")
@example("00")
def test_anything_else_gives_that_or_nothing(source):
    assert usable(evaluate(source, ATTRIBUTES)) in (None, by_htcondor(source))
