"""The text format of HTCondor's job event logs, and the times and notes that all formats share.

005 (002.000.000) 2026-12-25 12:30:31 Job terminated.
    (1) Normal termination (return value 1)
...
"""

import re
from datetime import datetime

from jobtide.events.field_types import MAX_EPOCH
from jobtide.producers.lifecycle_reporter.entries import REASON_ATTRIBUTES, EventCode, LogEntry
from jobtide.runtime.text import to_text
from jobtide.sources.condor.long_format import parse_one

# It need not start a line, because a writer that died can leave half a line before it.
_HEADER = re.compile(
    r"(\d{3}) \((-?\d{1,15})\.(-?\d{1,10})\.(-?\d{1,10})\) "
    r"(?:(\d{4}-\d\d-\d\d)|(\d\d)/(\d\d))[ T](\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?)"
)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_WITH_ADDRESS = (
    EventCode.SUBMIT,
    EventCode.EXECUTE,
    EventCode.NODE_EXECUTE,
    EventCode.CLUSTER_SUBMIT,
)
_WITH_NOTES = (
    EventCode.SUBMIT,
    EventCode.POST_SCRIPT_TERMINATED,
    EventCode.PRESKIP,
    EventCode.CLUSTER_SUBMIT,
)
_WITH_EXIT = (
    EventCode.JOB_EVICTED,
    EventCode.JOB_TERMINATED,
    EventCode.NODE_TERMINATED,
    EventCode.POST_SCRIPT_TERMINATED,
)


def parse_entry(text: str, modified_epoch: float) -> LogEntry | None:
    """Parse the text between two `...` lines. Returns None if it is not an event.

    A time without a zone is local. A date without a year is the latest such date up to
    `modified_epoch`, when the file was last written.
    """
    # After half an event comes the whole one.
    header = _last_header(text)
    if header is None:
        return None
    code, cluster, proc, subproc = map(int, header.groups()[:4])
    date, month, day, clock = header.groups()[4:]
    if date:
        epochs = epochs_of(f"{date}T{clock}")
    else:
        epochs = _epochs_without_year(month, day, clock, modified_epoch)
    if epochs is None:
        return None
    body = text[header.end() :].strip()

    def find(pattern: str, *codes: int) -> str | None:
        match = re.search(pattern, body) if code in codes else None
        return match[1].strip() if match else None

    def number(pattern: str, *codes: int) -> int | None:
        found = find(pattern, *codes)
        return None if found is None else int(found)

    reason = find(r"\n\s*(.+)", *REASON_ATTRIBUTES)
    return LogEntry(
        code=code,
        cluster=cluster,
        proc=proc,
        subproc=subproc,
        epoch=epochs[0],
        later_epoch=epochs[1],
        address=find(r"host: (.+)", *_WITH_ADDRESS),
        slot_name=find(r"\n[ \t]*SlotName: (.+)", *_WITH_ADDRESS),
        dag_node=dag_node_in(body) if code in _WITH_NOTES else None,
        exit_code=number(r"termination \(return value (-?\d{1,10})\)", *_WITH_EXIT),
        signal=number(r"termination \(signal (\d{1,9})\)", *_WITH_EXIT),
        reason=None if reason == "Reason unspecified" else reason,
        hold_code=number(r"\n[ \t]*Code (\d{1,9}) Subcode", EventCode.JOB_HELD),
        materialized_jobs=number(r"Materialized (\d{1,10}) jobs", EventCode.CLUSTER_REMOVE),
        ad=parse_one(body.split("\n")[1:]) if code == EventCode.JOB_AD_INFORMATION else {},
    )


def dag_node_in(notes: str) -> str | None:
    """The node in `DAG Node: A`, or in `[ DAGNodeName = "A"; ... ]` as 25.11 and later write it."""
    if match := re.search(r'(?im)^[ \t]*\[(?:.*;)?\s*DAGNodeName\s*=\s*"((?:\\.|[^"\\])*)"', notes):
        return unescape(match[1])
    match = re.search(r"(?m)^[ \t]*DAG Node: (.+)", notes)
    return match[1].strip() if match else None


def unescape(literal: str) -> str:
    """The value of a ClassAd string, in which each byte beyond ASCII is an octal escape."""

    def byte(match: re.Match[bytes]) -> bytes:
        escape = match[1]
        return bytes([int(escape, 8) if len(escape) == 3 else _CONTROLS.get(escape[0], escape[0])])

    return to_text(_ESCAPE.sub(byte, literal.encode()))


def epochs_of(iso_time: str) -> tuple[float, float] | None:
    """The earlier and the later Unix time that this can mean. They differ for one hour a year.

    Returns None if it is no time, or one that no event can hold.
    """
    try:
        time = datetime.fromisoformat(iso_time)
        epoch = time.timestamp()
        later = max(epoch, time.replace(fold=1).timestamp())
    except (ValueError, OverflowError):
        return None
    return (epoch, later) if epoch >= 0 and later <= MAX_EPOCH else None


def _last_header(text: str) -> re.Match[str] | None:
    """One in the text of a reason, a note or an attribute does not count: a user can set those."""
    last, start = None, 0
    for line in text.split("\n"):
        if not line.startswith((" ", "\t")):
            unquoted = line.partition(' = "')[0]
            for header in _HEADER.finditer(text, start, start + len(unquoted)):
                last = header
        start += len(line) + 1
    return last


def _epochs_without_year(
    month: str, day: str, clock: str, modified_epoch: float
) -> tuple[float, float] | None:
    last_year = datetime.fromtimestamp(modified_epoch + 86400).year
    # Five years include a 29 February. The extra day allows for clocks and zones that differ.
    for year in range(last_year, last_year - 5, -1):
        epochs = epochs_of(f"{year}-{month}-{day}T{clock}")
        if epochs is not None and epochs[0] <= modified_epoch + 86400:
            return epochs
    return None
