"""What `condor_status`, `condor_q` and `condor_history` write with -long, and history files."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from jobtide.sources.condor.expressions import as_expression

_NAME = re.compile(r"\s*([A-Za-z_][\w.]*)\s*")
BANNERS = ("--", "***", "#", "All queues")
# A backslash escapes a quote and nothing else.
_STRING = re.compile(r'"((?:\\"(?!\Z)|[^"])*+)"')
_WHOLE = re.compile(r"[-+]?\d{1,30}")
_REAL = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_WORDS = {"true": True, "false": False, "undefined": None}
_CUT_OFF = "cut off in its last ad"


def parse_long(lines: Iterable[str], spelling: Callable[[str], str | None]) -> Iterator[object]:
    """Each ad as a dict of the attributes that have a `spelling`, with values as in JSON.

    A line that is no attribute comes as an entry of its own. Raises ValueError.
    """

    @lru_cache(maxsize=4096)
    def named(left: str) -> tuple[str, str | None] | None:
        match = _NAME.fullmatch(left)
        return (match[1].lower(), spelling(match[1])) if match else None

    ad: dict[str, object] = {}
    names: list[str] = []
    in_every_ad: set[str] | None = None
    line = ""
    for line in lines:
        left, equals, right = line.partition("=")
        name = named(left) if equals else None
        if name is None and line.strip() and not line.lstrip().startswith(BANNERS):
            if names and not line.endswith("\n"):
                raise ValueError(_CUT_OFF)
            yield line
            continue
        # An ad also ends where its first attribute comes again: blank lines get lost.
        if names and (name is None or name[0] == names[0]):
            yield ad
            in_every_ad = set(names) if in_every_ad is None else in_every_ad.intersection(names)
            ad, names = {}, []
        if name is not None:
            names.append(name[0])
            if name[1]:
                ad[name[1]] = _value(right.strip())
    if names:
        if _is_cut_off(names, line, in_every_ad or set()):
            raise ValueError(_CUT_OFF)
        yield ad


def parse_one(lines: Iterable[str]) -> dict[str, object]:
    """The first ad among other text, by its names in lower case. Never raises."""
    attributes = [f"{line}\n" for line in lines if "=" in line]
    entries = parse_long([*attributes, "\n"], str.lower)
    return next((entry for entry in entries if isinstance(entry, dict)), {})


def _is_cut_off(names: list[str], last_line: str, in_every_ad: set[str]) -> bool:
    """Whether a last ad with no blank line after it is incomplete. Editors trim that line."""
    value = last_line.partition("=")[2].strip()
    if not value or (value.startswith('"') and not value[1:].count('"')):
        return True
    # The tools sort attributes, so a cut takes away those that sort last.
    return names == sorted(names) and any(name > names[-1] for name in in_every_ad)


def _value(source: str) -> object:
    if match := _STRING.fullmatch(source):
        return match[1].replace('\\"', '"')
    if _WHOLE.fullmatch(source):
        return int(source)
    if _REAL.fullmatch(source):
        return float(source)
    return _WORDS.get(source.lower(), as_expression(source))
