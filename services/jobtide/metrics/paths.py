"""Graphite's plain-text protocol: the parts of a path, numbers and lines."""

import hashlib
import math
import re
from functools import lru_cache

_MAX_PART_BYTES = 200
_HASH_CHARS = 12
_UNSAFE = re.compile(r"[./;\s\x00-\x1f\x7f-\x9f]")
# carbon closes the connection at a line over 16 KB, and drops one with white space in its path.
_STORABLE_PATH = re.compile(r"[^\s\x00]{1,4000}")


@lru_cache(maxsize=4096)
def path_part(name: str) -> str:
    """The name as one part of a path that carbon can store."""
    part = _UNSAFE.sub("_", name)
    encoded = part.encode()
    if len(encoded) <= _MAX_PART_BYTES:
        return part or "_"
    head = encoded[: _MAX_PART_BYTES - _HASH_CHARS - 1].decode(errors="ignore")
    return f"{head}_{hashlib.sha256(encoded).hexdigest()[:_HASH_CHARS]}"


def is_storable(path: str, value: float) -> bool:
    """Whether carbon would accept a line with this path and value."""
    return math.isfinite(value) and _STORABLE_PATH.fullmatch(path) is not None


def number(value: float) -> str:
    """The value as text, with at most two decimals and no trailing zeros."""
    text = f"{value:.2f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def line(path: str, value: float, timestamp: int) -> str:
    return f"{path} {number(value)} {timestamp}\n"
