"""Reading a log and its rotated files, each from where we left it.

A file is known by the bytes before our place in it: names rotate, and inodes are reused. Rotated
files are read on too, since a shadow keeps writing to the file that it opened.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from jobtide.producers.lifecycle_reporter.log_format import Entry, parse_entry
from jobtide.runtime.errors import InputError, OutageError
from jobtide.runtime.text import to_text

_END = re.compile(rb"(?<=[\r\n])\.\.\.[ \t]*(?:\r\n?|\n|\Z)")
_BATCH_BYTES = 4 << 20
_MARK_BYTES = 200
# HTCondor rewrites this first event when it rotates the file.
_FILE_HEADER = b"Global JobLog:"


class FilePosition(Struct, frozen=True):
    """A stored format: only add fields, with defaults."""

    offset: int
    mark: str
    inode: int
    # Whether the file still had the log's own name.
    is_current: bool


class Batch(NamedTuple):
    # None is something that is no event.
    entries: list[Entry | None]
    # What follows them, which is not to be acted on yet.
    ahead: list[Entry]
    places: list[FilePosition]
    has_gap: bool


class Follower:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rotated = re.compile(re.escape(path.name) + r"[.-](old|\d[\dT._-]*)")
        self._sizes: dict[int, int] = {}

    def _files(self) -> list[tuple[Path, int]]:
        """Oldest first, with their inodes."""
        try:
            names = [n for n in os.listdir(self._path.parent) if self._rotated.fullmatch(n)]
            paths = [self._path.with_name(name) for name in sorted(names, reverse=True)]
            paths.sort(key=lambda path: path.stat().st_mtime)
            paths += [self._path] if self._path.exists() else []
            return [(path, path.stat().st_ino) for path in paths]
        except FileNotFoundError:
            return []

    def read(self, places: list[FilePosition], wait: bool) -> Batch:
        """With `wait`, only what was already there at the last call counts as read, so that the
        events which belong with it have had time to follow. Raises OutageError."""
        try:
            with ExitStack() as stack:
                listed = self._files()
                files = [stack.enter_context(path.open("rb")) for path, _ in listed]
                if not listed or listed != self._files():
                    return Batch([], [], places, False)  # it is being rotated
                return self._read(files, list(places), wait)
        except FileNotFoundError:
            return Batch([], [], places, False)
        except OSError as error:
            raise OutageError(f"{error.filename or self._path}: {error.strerror}") from None

    def _read(self, files: Sequence[BinaryIO], unclaimed: list[FilePosition], wait: bool) -> Batch:
        entries: list[Entry | None] = []
        ahead: list[Entry] = []
        places, sizes, room = [], {}, _BATCH_BYTES
        for file in files:
            status = os.fstat(file.fileno())
            sizes[status.st_ino] = status.st_size
            known = [p for p in unclaimed if _mark(file, p.offset) == p.mark]
            offset = 0
            if known:
                place = max(known, key=lambda p: (p.inode == status.st_ino, p.offset))
                unclaimed.remove(place)
                offset = place.offset
            start = offset
            data = os.pread(file.fileno(), max(room, 0), start)
            settled = self._sizes.get(status.st_ino, 0) if wait else status.st_size
            if start + len(data) < status.st_size:
                settled = min(settled, start + len(data) // 2)
            if start == 0 and (head := data.lstrip()[:3]) and not head.isdigit():
                raise InputError(f"{file.name}: not a job event log in HTCondor's text format")
            for text, end in _split(data):
                if _FILE_HEADER in text[:100]:
                    continue
                entry = parse_entry(re.sub(r"\r\n?", "\n", to_text(text)), status.st_mtime)
                if start + end <= settled and not ahead:
                    entries.append(entry)
                    offset = start + end
                elif entry:
                    ahead.append(entry)
            if len(data) == _BATCH_BYTES and not _END.search(data, 0, _BATCH_BYTES // 2):
                entries.append(None)
                offset = start + _BATCH_BYTES // 2
            room -= len(data)
            if offset:
                is_current = file.name == str(self._path)
                places.append(FilePosition(offset, _mark(file, offset), status.st_ino, is_current))
        self._sizes = sizes
        return Batch(entries, ahead, places, any(place.is_current for place in unclaimed))


def _mark(file: BinaryIO, offset: int) -> str:
    start = max(offset - _MARK_BYTES, 0)
    data = os.pread(file.fileno(), offset - start, start)
    # Of the last event alone, for the sake of the file's header.
    return (
        hashlib.sha256(data[:-5].rpartition(b"...\n")[2]).hexdigest()[:16]
        if len(data) == offset - start
        else ""
    )


def _split(data: bytes) -> Iterator[tuple[bytes, int]]:
    start = 0
    for end in _END.finditer(data):
        yield data[start : end.start()], end.end()
        start = end.end()
