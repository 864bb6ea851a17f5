"""The names that Graphite's queries cannot match, and how `graphite.ascii_names` escapes them."""

import hashlib
import re
from functools import lru_cache

# Outside printable ASCII, or reserved by graphite-web's grammar and its wildcards. Carbon makes a
# level at a slash and a tag at a semicolon; only the legacy rules leave those in a name.
_UNMATCHABLE = r"""[^!-~]|[(){}\[\],'"\\|*?/;]"""
_UNMATCHABLE_CHARACTER = re.compile(_UNMATCHABLE)
_ESCAPED_CHARACTER = re.compile(f"{_UNMATCHABLE}|%")
# A file's name has 255 bytes at most, and carbon adds ".wsp".
_MAX_PART_CHARS = 251
_HASH_CHARS = 32
# In any other escaped part, two hexadecimal digits follow each percent sign.
_HASH_MARK = "%_"


def is_queryable(text: str) -> bool:
    """Whether a query of graphite-web, with its default settings, can spell this path or part."""
    return _UNMATCHABLE_CHARACTER.search(text) is None


def ascii_path(path: str) -> str:
    """The path, percent-encoded where a query could not spell it. No two paths give the same."""
    return ".".join(map(_ascii_part, path.split(".")))


@lru_cache(maxsize=4096)
def _ascii_part(part: str) -> str:
    escaped = _ESCAPED_CHARACTER.sub(_percent_encoded, part)
    if len(escaped) <= _MAX_PART_CHARS:
        return escaped
    tail = _HASH_MARK + hashlib.sha256(part.encode()).hexdigest()[:_HASH_CHARS]
    return escaped[: _MAX_PART_CHARS - len(tail)] + tail


def _percent_encoded(character: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in character[0].encode())


def carbon_path(path: str, ascii_names: bool) -> str:
    """The path under which carbon gets a metric, with that value of `graphite.ascii_names`."""
    return ascii_path(path) if ascii_names else path
