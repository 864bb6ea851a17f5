"""Copying what can still be read of a damaged spool to a new one."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from jobtide.bus.spool_file import ERRORS, Row, connect, insert, new_in_memory

_WIDTHS = {"outbox": 4, "state": 2}
_MAX_PROBES = 1_000_000
_PAGE_BYTES = 4096
# Where the file's header has its number of pages. With 0, SQLite goes by the file's size.
_PAGE_COUNT = slice(28, 32)


def rescue(damaged: Path, db: sqlite3.Connection) -> tuple[int, int]:
    """Copy what can be read of a damaged file. Raises sqlite3.Error or OSError if it cannot write.

    Returns how many rows it copied, and how many more the file is known to have had.
    """
    copied, missing = _copy_rows(damaged, db)
    if db.execute("SELECT 1 FROM outbox").fetchone():
        return copied, missing
    # The first page may be at fault. It says where the tables begin, which a new file's does too.
    with new_in_memory() as sound:
        first_page = bytearray(sound.serialize()[:_PAGE_BYTES])
    first_page[_PAGE_COUNT] = bytes(4)
    with tempfile.TemporaryDirectory(dir=damaged.parent) as folder:
        repaired = Path(shutil.copy(damaged, folder))
        with repaired.open("r+b") as file:
            file.write(first_page)
        return max((copied, missing), _copy_rows(repaired, db))


def _copy_rows(damaged: Path, db: sqlite3.Connection) -> tuple[int, int]:
    copied = missing = 0
    with contextlib.closing(connect(damaged)) as old, db:
        # With this, SQLite passes over a damaged definition.
        list(_rows_until_damage(old, "PRAGMA writable_schema = ON"))
        for table, width in _WIDTHS.items():
            expected = {row[0] for row in _rows_around_damage(old, f"{table}_checksums", set())}
            found = set()
            for row in _rows_around_damage(old, table, expected):
                if row[0] not in found and len(row) > width:
                    found.add(row[0])
                    query = f"SELECT * FROM {table}_checksums WHERE rowid = {row[0]}"
                    *_, its_checksum = next(_rows_until_damage(old, query), [None])
                    insert(db, table, (row[0], *row[-width:]), its_checksum)
            copied, missing = copied + len(found), missing + len(expected - found)
    return copied, missing


def _rows_around_damage(db: sqlite3.Connection, table: str, expected: set[int]) -> Iterator[Row]:
    """Read from both ends, and then by id between them. A row may come twice."""
    select, seen, reached = f"SELECT rowid, * FROM {table}", set(), []
    for order in ("ASC", "DESC"):
        row = None
        for row in _rows_until_damage(db, f"{select} ORDER BY rowid {order}"):
            seen.add(row[0])
            yield row
        reached += [row[0]] if row else []
    between = range(reached[0], reached[-1])[:_MAX_PROBES] if reached else ()
    for row_id in chain(between, expected):
        if row_id not in seen:
            yield from _rows_until_damage(db, f"{select} WHERE rowid = {row_id}")


def _rows_until_damage(db: sqlite3.Connection, query: str) -> Iterator[Row]:
    with contextlib.suppress(*ERRORS):
        yield from db.execute(query)
