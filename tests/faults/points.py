"""Is each HTCondor point right, given the sources that its cycle says were up?"""

import re

from tests.faults.oracle import part, pool_series, source_ads

SOURCE = "jobtide.source."
# What changes by itself in the real pool. The simulated pool's same series are checked.
_UNKNOWABLE = re.compile(
    r"condor\.real\.main\.(daemon\.|priority\.|queue\.(schedd|submitter|hold_code)\."
    r"|queue\..*\.(held|mean_held_seconds|longest_held_seconds)$)"
    r"|jobtide\.source\.(collector|schedd)\.[^.]+\.seconds$"
)
# Only the job's ad says for certain which account a slot has.
_NEEDS_EVERY_JOB = re.compile(r"account\.[^.]+\.(Running|Cores)$")
# The counts that get a closing zero when their group is gone.
_CLOSING = re.compile(r"\.(Running|Cores|cores|measuredcores|gpus_held)$")
# Now and then the startd charges a sleeping job one tick of CPU.
_FLICKERING = re.compile(r"condor\.real\..*\.cores_used$")
_FLICKER_CORES = 0.03
# A point has two decimals.
_ROUNDING = 0.005001


def is_unknowable(path):
    return bool(_UNKNOWABLE.match(path))


def _known(loads, is_up):
    """The value of each series, and the series that may be a gap instead."""
    known, optional = {}, set()
    for load in loads:
        for source, ads in source_ads(load).items():
            known[f"{SOURCE}{source}.up"] = int(is_up(source))
            if is_up(source):
                known[f"{SOURCE}{source}.ads"] = ads
            else:
                optional.add(f"{SOURCE}{source}.up")
        if is_up(f"collector.{part(load.collector)}"):
            answering = [name for name in load.schedds if is_up(f"schedd.{part(name)}")]
            for name, value in pool_series(load, answering).items():
                known[f"{load.path}.{name}"] = value
                if len(answering) < len(load.schedds) and _NEEDS_EVERY_JOB.match(name):
                    optional.add(f"{load.path}.{name}")
    return known, optional


def wrong_condor_points(cycle, values, loads):
    """A missing schedd is no excuse: the rest, and the lower `coverage`, must still be exact."""
    whole, _ = _known(loads, lambda source: True)
    expected, optional = _known(loads, lambda source: values.get(f"{SOURCE}{source}.up") == 1)
    for path in sorted(values.keys() | expected.keys()):
        if path.startswith(("slurm.", f"{SOURCE}nodes.")) or is_unknowable(path):
            continue
        value, right = values.get(path), expected.get(path)
        if value is None:
            is_right = path in optional
        elif right is None:
            is_right = value == 0 and path not in whole and _CLOSING.search(path)
        else:
            is_right = abs(value - right) <= (
                _FLICKER_CORES if _FLICKERING.match(path) else _ROUNDING
            )
        if not is_right:
            yield f"{cycle}: {path} is {value}, not {expected.get(path, whole.get(path))}"
    for path, value in expected.items():
        if path.endswith(".up") and value and f"{path.removesuffix('up')}seconds" not in values:
            yield f"{cycle}: {path} is 1, and the source has no `seconds`"


def marks_of_whole(loads):
    """The points by which a cycle claims that every daemon and every node was heard."""
    sources = ["nodes.step-aggregator", *(name for load in loads for name in source_ads(load))]
    pools = ["slurm.lab.hpc", *(load.path for load in loads)]
    ups = {f"{SOURCE}{source}.up": 1 for source in sources}
    return ups | {f"{pool}.join.coverage": 100 for pool in pools}
