"""Is each HTCondor point right, given the sources that its cycle says were up?"""

import re

from jobtide.metrics.paths import path_part
from tests.support.ads import collected

# What changes by itself in the real pool. The simulated pool's same series are checked.
_UNKNOWABLE = re.compile(
    r"condor\.real\.[^.]+\.(daemon|priority|queue(?!\.(total|owner\.[^.]+)\.running$))\."
)
# Now and then the startd charges a sleeping job one tick of CPU.
_FLICKERING = re.compile(r"condor\.real\..*\.cores_used$")
_FLICKER_CORES = 0.03


def is_unknowable(path):
    return bool(_UNKNOWABLE.match(path))


class _Answering:
    """A source without the daemons that the cycle does not mark as up."""

    def __init__(self, source, values):
        self._source = source
        self._values = values

    def _that_are_up(self, answers):
        for each in answers:
            if self._values.get(f"jobtide.source.{each.kind}.{path_part(each.name)}.up") == 1:
                yield each

    def ask_collectors(self, query, cycle):
        return self._that_are_up(self._source.ask_collectors(query, cycle))

    def ask_schedds(self, query, cycle):
        return self._that_are_up(self._source.ask_schedds(query, cycle))


def _known(sources, cycle):
    found = (collected(source, cycle)[0] for source in sources)
    return {path.partition(".")[2]: value for each in found for path, value in each.items()}


def wrong_condor_points(cycle, values, sources):
    """A missing schedd is no excuse: the rest, and the lower `coverage`, must still be exact."""
    whole = _known(sources, cycle)
    expected = _known([_Answering(source, values) for source in sources], cycle)
    for path in sorted(values.keys() | expected.keys()):
        value = values.get(path)
        if path.startswith(("slurm.", "jobtide.source.nodes.")) or value == expected.get(path):
            continue
        is_timing = path.endswith(".seconds") and path in whole and value is not None
        is_down = path.endswith(".up") and path in whole and value == 0
        is_closing_zero = value == 0 and path not in whole and path not in expected
        is_a_tick = (
            _FLICKERING.match(path)
            and None not in (value, expected.get(path))
            and abs(value - expected[path]) <= _FLICKER_CORES
        )
        if not (is_a_tick or is_timing or is_down or is_closing_zero or is_unknowable(path)):
            yield f"{cycle}: {path} is {value}, not {expected.get(path, whole.get(path))}"


def is_whole(values):
    """Whether the cycle claims that all six daemons and the nodes were heard."""
    ups = [value for path, value in values.items() if path.endswith(".up")]
    coverages = [value for path, value in values.items() if path.endswith(".coverage")]
    return ups == [1] * 7 and coverages == [100] * 3
