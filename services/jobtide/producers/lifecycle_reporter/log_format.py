"""The text format of HTCondor's job event logs.

005 (002.000.000) 2026-12-25 12:30:31 Job terminated.
    (1) Normal termination (return value 1)
...
"""

import re
from datetime import datetime
from typing import NamedTuple

from jobtide.sources.condor.long_format import parse_one

SUBMIT, EXECUTE, EVICTED, TERMINATED, SHADOW_FAILED, ABORTED = 0, 1, 4, 5, 7, 9
SUSPENDED, RESUMED, HELD, RELEASED, POST_SCRIPT, RECONNECT_FAILED, AD = 10, 11, 12, 13, 16, 24, 28

_HEADER = re.compile(
    r"^(\d{3}) \((-?\d{1,15})\.(-?\d{1,9})\.-?\d+\) "
    r"(?:(\d{4}-\d\d-\d\d)|(\d\d)/(\d\d))[ T](\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?)",
    re.MULTILINE,
)


class Entry(NamedTuple):
    code: int
    cluster: int
    proc: int
    epoch: float
    body: str

    def find(self, pattern: str) -> str | None:
        match = re.search(pattern, self.body)
        return match[1].strip() if match else None

    def number(self, pattern: str) -> int | None:
        found = self.find(pattern)
        return None if found is None else int(found)

    def attributes(self) -> dict[str, object]:
        """Those of a job ad information event, by their names in lower case."""
        return parse_one(self.body.split("\n")[1:])


def parse_entry(text: str, written_by: float) -> Entry | None:
    """None if it is no event. A time without a zone is local; one without a year is the last such
    before the Unix time `written_by`."""
    # The last header: a writer that died can leave half an event before it.
    *_, match = None, *_HEADER.finditer(text)
    if match is None:
        return None
    code, cluster, proc, date, month, day, clock = match.groups()
    year = datetime.fromtimestamp(written_by).year
    for candidate in [date] if date else [f"{year - back}-{month}-{day}" for back in range(5)]:
        try:
            epoch = datetime.fromisoformat(f"{candidate}T{clock}").timestamp()
        except (ValueError, OverflowError):
            continue
        if date or epoch <= written_by + 86400:
            return Entry(int(code), int(cluster), int(proc), epoch, text[match.end() :].strip())
    return None
