"""The text format of HTCondor's job event logs.

005 (002.000.000) 2026-12-25 12:30:31 Job terminated.
    (1) Normal termination (return value 1)
...
"""

import re
from datetime import datetime
from enum import IntEnum

from msgspec import Struct

from jobtide.sources.condor.long_format import parse_one

_HEADER = re.compile(
    r"^(\d{3}) \((-?\d{1,15})\.(-?\d{1,9})\.-?\d+\) "
    r"(?:(\d{4}-\d\d-\d\d)|(\d\d)/(\d\d))[ T](\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?)",
    re.MULTILINE,
)


class EventCode(IntEnum):
    """The event numbers that jobtide reads, named as in HTCondor's `JobEventType`."""

    SUBMIT = 0
    EXECUTE = 1
    JOB_EVICTED = 4
    JOB_TERMINATED = 5
    SHADOW_EXCEPTION = 7
    JOB_ABORTED = 9
    JOB_SUSPENDED = 10
    JOB_UNSUSPENDED = 11
    JOB_HELD = 12
    JOB_RELEASED = 13
    POST_SCRIPT_TERMINATED = 16
    JOB_RECONNECT_FAILED = 24
    JOB_AD_INFORMATION = 28


class LogEntry(Struct, frozen=True):
    """One event of a job event log. Its methods return None for what the body lacks."""

    # An EventCode, or the number of an event that jobtide ignores.
    code: int
    cluster: int
    proc: int
    epoch: float
    body: str

    def host(self) -> str | None:
        """The host in the address of a submit or execute event."""
        return self._text(r"alias=([\w.-]+)") or self._text(r"<([^:?>]+)")

    def slot_host(self) -> str | None:
        return self._text(r"SlotName: \S*@([^@\s]+)")

    def dag_node(self) -> str | None:
        return self._text(r"DAG Node: (.+)")

    def exit_code(self) -> int | None:
        return self._number(r"\(return value (-?\d{1,9})\)")

    def signal(self) -> int | None:
        return self._number(r"\(signal (\d{1,9})\)")

    def reason(self) -> str | None:
        """The body's second line, where events such as a hold give their reason."""
        return self._text(r"\n\s*(.+)")

    def reason_code(self) -> int | None:
        return self._number(r"\sCode (\d{1,9}) Subcode")

    def attributes(self) -> dict[str, object]:
        """The attributes of a job ad information event, with names in lower case."""
        return parse_one(self.body.split("\n")[1:])

    def _text(self, pattern: str) -> str | None:
        match = re.search(pattern, self.body)
        return match[1].strip() if match else None

    def _number(self, pattern: str) -> int | None:
        found = self._text(pattern)
        return None if found is None else int(found)


def parse_entry(text: str, modified_epoch: float) -> LogEntry | None:
    """Parse the text between two `...` lines. Returns None if it is not an event.

    A time without a zone is local. A date without a year is the latest such date up to
    `modified_epoch`, when the file was last written.
    """
    headers = list(_HEADER.finditer(text))
    if not headers:
        return None
    # A writer that died can leave half an event before the whole one.
    header = headers[-1]
    code, cluster, proc, date, month, day, clock = header.groups()
    if date:
        epoch = _epoch_of(date, clock)
    else:
        epoch = _epoch_without_year(month, day, clock, modified_epoch)
    if epoch is None:
        return None
    return LogEntry(int(code), int(cluster), int(proc), epoch, text[header.end() :].strip())


def _epoch_of(date: str, clock: str) -> float | None:
    try:
        return datetime.fromisoformat(f"{date}T{clock}").timestamp()
    except (ValueError, OverflowError):
        return None


def _epoch_without_year(month: str, day: str, clock: str, modified_epoch: float) -> float | None:
    last_year = datetime.fromtimestamp(modified_epoch).year
    # Five years include a 29 February. The extra day allows for clocks and zones that differ.
    for year in range(last_year, last_year - 5, -1):
        epoch = _epoch_of(f"{year}-{month}-{day}", clock)
        if epoch is not None and epoch <= modified_epoch + 86400:
            return epoch
    return None
