"""The XML and JSON formats of HTCondor's job event logs, in which each event is a ClassAd."""

import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from jobtide.events.lifecycle_builders import whole_number
from jobtide.producers.lifecycle_reporter.entries import REASON_ATTRIBUTES, EventCode, LogEntry
from jobtide.producers.lifecycle_reporter.log_format import dag_node_in, epochs_of, unescape
from jobtide.sources.condor.expressions import as_expression

# An event's nested ads, and the half-written events before it, are far fewer than this.
_MAX_STARTS = 50
_EXECUTE_CODES = (EventCode.EXECUTE, EventCode.NODE_EXECUTE)


def parse_json_entry(text: str) -> LogEntry | None:
    """Parse the JSON object that ends the text. Returns None if it is not an event."""
    decoder = json.JSONDecoder(strict=False, object_hook=_with_lower_case_names)
    return _last_event(text, r"\{[ \t]*\n", decoder.decode)


def parse_xml_entry(text: str) -> LogEntry | None:
    """Parse the <c> element that ends the text. Returns None if it is not an event."""
    # Parsing starts at the element, so no document type can declare entities.
    return _last_event(text, "<c>", lambda element: _xml_value(ElementTree.fromstring(element)))


def _last_event(text: str, opening: str, decode: Callable[[str], Any]) -> LogEntry | None:
    """Try each opening in turn, since a writer that died can leave half an event before it."""
    for start in list(re.finditer(opening, text))[-_MAX_STARTS:]:
        try:
            return _entry_of(decode(text[start.start() :]))
        except (ValueError, ElementTree.ParseError, RecursionError):
            continue
    return None


def _with_lower_case_names(ad: dict[str, object]) -> dict[str, object]:
    return {name.lower(): value for name, value in ad.items()}


def _xml_value(element: ElementTree.Element) -> object:
    """The value as the JSON format gives it. Lists and times, which no rule reads, are None."""
    text = element.text or ""
    match element.tag:
        case "c":
            return {a.get("n", "").lower(): _xml_value(a[0]) for a in element if len(a)}
        case "s":
            return unescape(text)
        case "i":
            return int(text)
        case "r":
            return float(text)
        case "b":
            return element.get("v") == "t"
        case "e":
            return as_expression(text)
    return None


def _entry_of(ad: dict[str, object]) -> LogEntry | None:
    def find(name: str) -> str | None:
        value = ad.get(name)
        return value.strip() or None if isinstance(value, str) else None

    def number(name: str) -> int | None:
        return whole_number(ad.get(name))

    def id_part(name: str) -> int:
        found = number(name)
        return -1 if found is None else found

    code, epochs = number("eventtypenumber"), epochs_of(find("eventtime") or "")
    if code is None or epochs is None:
        return None
    job_ad = {}
    if code == EventCode.JOB_AD_INFORMATION:
        # It repeats the attributes of the event before it, which are not its own.
        job_ad = ad
        ad = {name: ad.get(name) for name in ("cluster", "proc", "subproc")}
    structured_notes = ad.get("structurednotes")
    if isinstance(structured_notes, dict):
        ad = structured_notes | ad
    notes = find("lognotes") or find("skipeventlognotes") or ""
    return LogEntry(
        code=code,
        cluster=id_part("cluster"),
        proc=id_part("proc"),
        subproc=id_part("subproc"),
        epoch=epochs[0],
        later_epoch=epochs[1],
        address=find("submithost") or (find("executehost") if code in _EXECUTE_CODES else None),
        slot_name=find("slotname"),
        dag_node=find("dagnodename") or dag_node_in(notes),
        exit_code=number("returnvalue"),
        signal=number("terminatedbysignal"),
        reason=find(REASON_ATTRIBUTES[code]) if code in REASON_ATTRIBUTES else None,
        hold_code=number("holdreasoncode") if code == EventCode.JOB_HELD else None,
        materialized_jobs=number("nextprocid"),
        ad=job_ad,
    )
