"""Splitting what squeue, sinfo and sacct print into rows, whatever a job's name holds.

The commands escape nothing. So each call has a separator of its own, which no user can know.
"""

import secrets
import string
from collections.abc import Iterator


def new_separator() -> str:
    """Its first character is nowhere else in it, so the end of a name cannot begin one."""
    return "|" + "".join(secrets.choice(string.ascii_letters) for _ in range(8))


def rows_of(text: str, separator: str, width: int) -> Iterator[list[str]]:
    """Every field ends with the separator. Raises ValueError unless all rows are whole."""
    pieces = text.split(separator + "\n")
    if pieces.pop():
        raise ValueError("its last row is cut off")
    begun: list[str] = []
    for piece in pieces:
        if not begun:
            fields = piece.split(separator)
        else:
            # What looked like the end of a row was a field that begins with a line break.
            fields, begun = begun + f"\n{piece}".split(separator), []
        if len(fields) == width:
            yield fields
        elif len(fields) < width:
            begun = fields
        else:
            raise ValueError(f"a row has {len(fields)} fields, not {width}")
    if begun:
        raise ValueError(f"a row has {len(begun)} fields, not {width}")
