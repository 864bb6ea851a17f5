import socket
from typing import NamedTuple

TIMEOUT_SECONDS = 4


class Verdict(NamedTuple):
    fact: str
    # None if all is well.
    remedy: str | None = None


def cannot_connect(host: str, port: int) -> str | None:
    try:
        socket.create_connection((host, port), TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error)
    return None
