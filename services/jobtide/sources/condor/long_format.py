"""A streaming parser for the -long output of HTCondor's tools, and for its history files."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from jobtide.sources.condor.expressions import as_expression

_NAME = re.compile(r"\s*([A-Za-z_][\w.]*)\s*")
# The starts of lines that the tools print between ads.
BANNERS = ("--", "***", "#", "All queues")
# A backslash escapes a quote and nothing else.
_STRING = re.compile(r'"((?:\\"(?!\Z)|[^"])*+)"')
_WHOLE = re.compile(r"[-+]?\d{1,30}")
_REAL = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_WORDS = {"true": True, "false": False, "undefined": None}
_CUT_OFF = "cut off in its last ad"


class _AttributeName(Struct, frozen=True):
    """The name on the left of an attribute's line."""

    lower_case: str
    # None if the attribute is not wanted.
    spelling: str | None


def parse_long(lines: Iterable[str], spelling: Callable[[str], str | None]) -> Iterator[object]:
    """Yield each ad as a dict of the attributes that have a `spelling`, with values as in JSON.

    A stray line that is not an attribute is yielded as a string. Raises ValueError if the last ad
    is cut off.
    """

    @lru_cache(maxsize=4096)
    def parse_name(left: str) -> _AttributeName | None:
        match = _NAME.fullmatch(left)
        return _AttributeName(match[1].lower(), spelling(match[1])) if match else None

    ad: dict[str, object] = {}
    names: list[str] = []
    in_every_ad: set[str] | None = None
    line = ""
    for line in lines:
        left, equals, right = line.partition("=")
        name = parse_name(left) if equals else None
        is_stray = name is None and line.strip() and not line.lstrip().startswith(BANNERS)
        if is_stray:
            if names and not line.endswith("\n"):
                raise ValueError(_CUT_OFF)
            yield line
            continue
        # An ad also ends where its first attribute comes again, in case blank lines were lost.
        if names and (name is None or name.lower_case == names[0]):
            yield ad
            in_every_ad = set(names) if in_every_ad is None else in_every_ad.intersection(names)
            ad, names = {}, []
        if name is not None:
            names.append(name.lower_case)
            if name.spelling:
                ad[name.spelling] = _parse_value(right.strip())
    if names:
        if _is_cut_off(names, line, in_every_ad or set()):
            raise ValueError(_CUT_OFF)
        yield ad


def parse_one(lines: Iterable[str]) -> dict[str, object]:
    """The first ad among other text, with its attribute names in lower case. Never raises."""
    attributes = [f"{line}\n" for line in lines if "=" in line]
    entries = parse_long([*attributes, "\n"], str.lower)
    return next((entry for entry in entries if isinstance(entry, dict)), {})


def _is_cut_off(names: list[str], last_line: str, in_every_ad: set[str]) -> bool:
    """Whether a last ad with no blank line after it is incomplete. Editors trim that line."""
    value = last_line.partition("=")[2].strip()
    is_open_string = value.startswith('"') and '"' not in value[1:]
    if not value or is_open_string:
        return True
    # The tools sort attributes, so a cut takes away those that sort last.
    return names == sorted(names) and any(name > names[-1] for name in in_every_ad)


def _parse_value(source: str) -> object:
    """A value's text as `condor_q -json` would give it."""
    if match := _STRING.fullmatch(source):
        return match[1].replace('\\"', '"')
    if _WHOLE.fullmatch(source):
        return int(source)
    if _REAL.fullmatch(source):
        return float(source)
    return _WORDS.get(source.lower(), as_expression(source))
