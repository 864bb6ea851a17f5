"""Reading a job event log and its rotated files, each from its saved position.

A file is recognised by the bytes before that position, because names rotate and inodes are reused.
Rotated files are still read, since a shadow keeps writing to the file that it opened.
"""

import codecs
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct, field

from jobtide.producers.lifecycle_reporter.ad_formats import parse_json_entry, parse_xml_entry
from jobtide.producers.lifecycle_reporter.entries import LogEntry
from jobtide.producers.lifecycle_reporter.log_format import parse_entry
from jobtide.runtime.errors import InputError, OutageError
from jobtide.runtime.text import to_text

# The last line of an event as text, XML or JSON. Jobs that share a log can differ in format.
_END_OF_ENTRY = re.compile(rb"(?<=[\r\n])(\.\.\.|</c>|\})[ \t]*(?:\r\n?|\n|\Z)")
_START_OF_LOG = re.compile(rb"\d{3}|<c>|<\?xml|<!DOCTYPE classads|<classads>|\{[ \t]*[\r\n]")
_BATCH_BYTES = 4 << 20
# A text event's last bytes. Those of an XML or JSON event need not hold its job or its time.
_TEXT_FINGERPRINT_BYTES = 200
_AD_FINGERPRINT_BYTES = 4096
# HTCondor rewrites this first event when it rotates the file.
_FILE_HEADER = re.compile(rb'(?:\A\s*008 [^\n]*|"Info"(?:: "|><s>))Global JobLog:')


class FilePosition(Struct, frozen=True):
    """How far one file was read. A stored format: only add fields, with defaults."""

    offset: int
    # A hash of the bytes before the offset.
    fingerprint: str = field(name="mark")
    inode: int
    # Whether the file still had the log's own name.
    is_current: bool


class LogBatch(Struct):
    """The result of one read of a log."""

    # Where the next read starts.
    positions: list[FilePosition]
    entries: list[LogEntry] = field(default_factory=list)
    # The entries after those. They are context only, and the next read returns them again.
    lookahead: list[LogEntry] = field(default_factory=list)
    # The number of entries that could not be parsed.
    unreadable: int = 0
    # Whether the file that had the log's name is gone, possibly with entries that were not read.
    has_gap: bool = False


class LogFollower:
    """Reads one log and its rotated files in batches. The caller keeps the positions."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rotated_name = re.compile(re.escape(path.name) + r"[.-](old|\d[\dT._-]*)")
        # Each file's size at the previous read, by inode.
        self._previous_sizes: dict[int, int] = {}

    def read(self, positions: list[FilePosition], wait: bool) -> LogBatch:
        """Read the next batch after `positions`.

        With `wait`, what was written since the previous call is only lookahead, so that related
        events have time to follow it. Raises OutageError if a file cannot be read, and InputError
        if it is not a job event log.
        """
        try:
            with ExitStack() as stack:
                listed = self._list_files()
                files = [stack.enter_context(path.open("rb")) for path, _ in listed]
                is_being_rotated = not listed or listed != self._list_files()
                if is_being_rotated:
                    return LogBatch(positions)
                return self._read_files(files, positions, wait)
        except FileNotFoundError:
            return LogBatch(positions)
        except OSError as error:
            raise OutageError(f"{error.filename or self._path}: {error.strerror}") from None

    def _list_files(self) -> list[tuple[Path, int]]:
        """The log's files with their inodes, oldest first."""
        try:
            names = filter(self._rotated_name.fullmatch, os.listdir(self._path.parent))
            paths = [self._path.with_name(name) for name in sorted(names, reverse=True)]
            if all(re.fullmatch(r"\.\d{1,4}", path.suffix) for path in paths):
                # The numbers tell the order even if the clock was set back.
                paths.sort(key=lambda path: -int(path.suffix[1:]))
            else:
                paths.sort(key=lambda path: path.stat().st_mtime)
            if self._path.exists():
                paths.append(self._path)
            return [(path, path.stat().st_ino) for path in paths]
        except FileNotFoundError:
            return []

    def _read_files(
        self, files: Sequence[BinaryIO], positions: list[FilePosition], wait: bool
    ) -> LogBatch:
        batch = LogBatch(positions=[])
        unmatched = list(positions)
        sizes = {}
        bytes_left = _BATCH_BYTES
        for file in files:
            status = os.fstat(file.fileno())
            inode = status.st_ino
            sizes[inode] = status.st_size
            start = 0
            if position := _position_in(file, inode, unmatched):
                unmatched.remove(position)
                start = position.offset
            data = os.pread(file.fileno(), bytes_left, start)
            bytes_left -= len(data)
            # Once the log has been read, whatever else turns up in it is only an odd entry.
            if not positions:
                _check_format(file.name, data)
            lookahead_from = self._previous_sizes.get(inode, 0) if wait else status.st_size
            is_partial_read = start + len(data) < status.st_size
            if is_partial_read:
                lookahead_from = min(lookahead_from, start + len(data) // 2)
            offset = start + _parse_into(batch, data, lookahead_from - start, status.st_mtime)
            if offset:
                is_current = file.name == str(self._path)
                fingerprint = _fingerprint(file, offset)
                batch.positions.append(FilePosition(offset, fingerprint, inode, is_current))
        self._previous_sizes = sizes
        batch.has_gap = any(position.is_current for position in unmatched)
        return batch


def _position_in(file: BinaryIO, inode: int, positions: list[FilePosition]) -> FilePosition | None:
    """The saved position that belongs to this file, if any does."""
    matching = [each for each in positions if _fingerprint(file, each.offset) == each.fingerprint]
    return max(matching, key=lambda each: (each.inode == inode, each.offset), default=None)


def _fingerprint(file: BinaryIO, offset: int) -> str:
    """A hash of the bytes before `offset`. It is empty if the file is shorter than that."""
    start = max(offset - _AD_FINGERPRINT_BYTES, 0)
    data = os.pread(file.fileno(), offset - start, start)
    if len(data) != offset - start:
        return ""
    # Only the last event is hashed, because the one before may be the header that gets rewritten.
    if data.rstrip().endswith((b"}", b"</c>")):
        last_event = _END_OF_ENTRY.split(data.rstrip()[:-1])[-1]
    else:
        last_event = data[-_TEXT_FINGERPRINT_BYTES:-5].rpartition(b"...\n")[2]
    return hashlib.sha256(last_event).hexdigest()[:16]


def _check_format(name: str, first_bytes: bytes) -> None:
    start = first_bytes.removeprefix(codecs.BOM_UTF8).lstrip()
    # Fewer bytes than this can be the half-written start of any format.
    if len(start) >= len("<!DOCTYPE classads") and not _START_OF_LOG.match(start):
        raise InputError(f"{name}: not a job event log in HTCondor's text, XML or JSON format")


def _parse_into(batch: LogBatch, data: bytes, lookahead_from: int, modified_epoch: float) -> int:
    """Add the entries in `data` to the batch, and return the number of bytes consumed.

    Entries that end beyond the index `lookahead_from` are lookahead, and are not consumed.
    """
    consumed = 0
    for text, last_line, end in _split_entries(data):
        if _FILE_HEADER.search(text):
            continue
        entry = _parse(re.sub(r"\r\n?", "\n", to_text(text)), last_line, modified_epoch)
        is_lookahead = end > lookahead_from or bool(batch.lookahead)
        if is_lookahead:
            if entry:
                batch.lookahead.append(entry)
            continue
        consumed = end
        if entry:
            batch.entries.append(entry)
        else:
            batch.unreadable += 1
    half = _BATCH_BYTES // 2
    # Such an entry would never be consumed, and the reader would stay at it for ever.
    has_oversized_entry = len(data) == _BATCH_BYTES and not _END_OF_ENTRY.search(data, 0, half)
    if has_oversized_entry:
        batch.unreadable += 1
        return half
    return consumed


def _parse(text: str, last_line: bytes, modified_epoch: float) -> LogEntry | None:
    if last_line == b"}":
        return parse_json_entry(text + "}")
    if last_line == b"</c>":
        return parse_xml_entry(text + "</c>")
    return parse_entry(text, modified_epoch)


def _split_entries(data: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    """Each complete entry's text up to its last line, that line, and the index after it."""
    start = 0
    for end in _END_OF_ENTRY.finditer(data):
        yield data[start : end.start()], end[1], end.end()
        start = end.end()
