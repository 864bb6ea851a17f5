"""The values that a point may have, and how they follow from several readings of a pool."""

import math
import re
from typing import NamedTuple

from tests.truth.loads import SITE

# Points have two decimals.
ROUNDING = 0.0051


class Allowed(NamedTuple):
    """One demand on one point. A point must meet all the demands on its path."""

    path: str
    # Pairs of the least and the greatest value. With none, the point must be a gap.
    ranges: tuple[tuple[float, float], ...]
    # Whether a gap is wrong.
    is_due: bool
    witness: str

    def admits(self, value):
        return any(low - ROUNDING <= value <= high + ROUNDING for low, high in self.ranges)

    def __str__(self):
        ranges = (f"{a:.10g}" if a == b else f"{a:.2f} to {b:.2f}" for a, b in self.ranges)
        return f"{' or '.join(dict.fromkeys(ranges)) or 'a gap'} by {self.witness}"


def between(path, low, high, witness, is_due=True):
    return Allowed(path, ((low, high),), is_due, witness)


def one_of(path, values, witness, is_due=True):
    return Allowed(path, tuple((value, value) for value in values), is_due, witness)


def count(path, bounds, witness, has_zeros=False):
    """A count that is due while it is certainly above 0, or always if it `has_zeros`."""
    low, high = bounds
    return between(path, low, high, witness, has_zeros or low > 0)


def name_in_path(name):
    return re.sub(r"[./; ]", "_", name.strip("<>"))


def pool_path(pool):
    return f"condor.{SITE}.{pool}"


def versions(readings):
    """For each key in any of these dictionaries, its value in each of them, or None."""
    keys = dict.fromkeys(key for each in readings for key in each)
    return {key: [each.get(key) for each in readings] for key in keys}


def is_settled(ads, *names):
    """Whether every reading has the ad, with the same values of these attributes."""
    return all(ads) and len({tuple(ad[name] for name in names) for ad in ads}) == 1


def add_up(bounds):
    bounds = list(bounds)
    return math.fsum(low for low, _ in bounds), math.fsum(high for _, high in bounds)
