"""The result of one check, and the simplest check of all."""

import socket
from enum import StrEnum
from typing import NamedTuple

from jobtide.runtime.settings import Settings
from jobtide.tools.formatting import printable

TIMEOUT_SECONDS = 4


class Level(StrEnum):
    """The word that begins a verdict's line. Only FAIL makes the exit status 1."""

    OK = "ok"
    SKIP = "skip"
    WARN = "WARN"
    FAIL = "FAIL"


class Verdict(NamedTuple):
    """What a check found, and what to do about it."""

    fact: str
    # None if all is well.
    remedy: str | None = None
    # Unless this is given, it is FAIL with a remedy and OK without.
    given_level: Level | None = None
    # What the fact lists, each on a line of its own.
    items: tuple[str, ...] = ()

    @property
    def level(self) -> Level:
        return self.given_level or (Level.FAIL if self.remedy else Level.OK)

    def __str__(self) -> str:
        lines = [f"{self.level:6}{self.fact}", *(f"        {item}" for item in self.items)]
        if self.remedy:
            lines.append(f"      {self.remedy}")
        return "\n".join(map(printable, lines))


def warning(fact: str, remedy: str) -> Verdict:
    return Verdict(fact, remedy, Level.WARN)


def skipped(fact: str, remedy: str | None = None) -> Verdict:
    """A check that could not be made."""
    return Verdict(fact, remedy, Level.SKIP)


def recent_seconds(settings: Settings) -> int:
    """The longest that a working pipeline is silent. A cycle can stay open for two intervals."""
    return 3 * settings.interval + 5


def cannot_connect(host: str, port: int) -> str | None:
    """Why no TCP connection can be opened, or None if one can."""
    try:
        socket.create_connection((host, port), TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        return str(getattr(error, "strerror", None) or error)
    return None
