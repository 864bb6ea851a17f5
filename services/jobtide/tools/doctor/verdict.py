"""The result of one check, and the simplest check of all."""

import socket
from typing import NamedTuple

TIMEOUT_SECONDS = 4


class Verdict(NamedTuple):
    """What a check found, and what to do about it."""

    fact: str
    # None if all is well.
    remedy: str | None = None


def cannot_connect(host: str, port: int) -> str | None:
    """Why no TCP connection can be opened, or None if one can."""
    try:
        socket.create_connection((host, port), TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error)
    return None
