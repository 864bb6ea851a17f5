"""The spool's SQLite file: its tables, the checksums of its rows, and rescuing a damaged one.

The tables are a stored format: `user_version` numbers it. The checksums have tables of their own,
which triggers keep in step. So a release that knows no checksums can use the file too, and its rows
simply have none.
"""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from jobtide.runtime.errors import InputError

# A row's id and then its columns, which after damage can be of any type.
Row = tuple[Any, ...]

_VERSION = 1
_LATER_VERSIONS = range(_VERSION + 1, 10)
_SET_UP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 100;
PRAGMA journal_size_limit = 500000;
PRAGMA cache_size = -500;
PRAGMA cell_size_check = ON;
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, is_sample INTEGER, topic TEXT, key BLOB, value BLOB);
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS outbox_checksums (id INTEGER PRIMARY KEY, checksum INTEGER);
CREATE TABLE IF NOT EXISTS state_checksums (id INTEGER PRIMARY KEY, checksum INTEGER);
CREATE TRIGGER IF NOT EXISTS outbox_deleted AFTER DELETE ON outbox BEGIN
    DELETE FROM outbox_checksums WHERE id = old.id; END;
CREATE TRIGGER IF NOT EXISTS state_deleted AFTER DELETE ON state BEGIN
    DELETE FROM state_checksums WHERE id = old.rowid; END;
CREATE TRIGGER IF NOT EXISTS state_replaced BEFORE INSERT ON state BEGIN
    DELETE FROM state_checksums WHERE id IN (SELECT rowid FROM state WHERE key = new.key); END;
PRAGMA user_version = {_VERSION};
"""
# A row is written with its id first; None takes the next one. Text comes and goes as bytes.
_INSERTS = {
    "outbox": "REPLACE INTO outbox VALUES (?, ?, CAST(? AS TEXT), ?, ?)",
    "state": "REPLACE INTO state (rowid, key, value) VALUES (?, CAST(? AS TEXT), ?)",
}
_WIDTHS = {"outbox": 4, "state": 2}
# The errors that the disk, the system or another process causes. Any other is the file's own.
_OUTSIDE_ERRORS = (
    *("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PERM", "SQLITE_READONLY"),
    *("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL", "SQLITE_NOMEM"),
)
# The sqlite3 module raises the second for a message that quotes damaged text, and the third for a
# damaged length.
ERRORS = (sqlite3.Error, UnicodeDecodeError, MemoryError)
_MAX_PROBES = 1_000_000


def is_damage(error: Exception) -> bool:
    return not getattr(error, "sqlite_errorname", "").startswith(_OUTSIDE_ERRORS)


def checksum(*columns: object) -> int:
    found = 0
    for column in columns:
        found = zlib.crc32(column if isinstance(column, bytes) else repr(column).encode(), found)
    return found


def _connect(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    # Damaged text need not be UTF-8.
    db.text_factory = bytes
    return db


def open_file(path: Path) -> sqlite3.Connection:
    """Open or create it. Raises one of ERRORS, or InputError if it is of a later format."""
    db = _connect(path)
    try:
        if db.execute("PRAGMA user_version").fetchone()[0] in _LATER_VERSIONS:
            raise InputError(f"{path} was written by a later jobtide")
        db.executescript(_SET_UP)
        if db.execute("PRAGMA integrity_check(1)").fetchone() != (b"ok",):
            raise sqlite3.DatabaseError("the file is damaged")
        with contextlib.closing(_connect(":memory:")) as sound:
            sound.executescript(_SET_UP)
            if not _definitions(db) >= _definitions(sound):
                raise sqlite3.DatabaseError("a table's definition is damaged")
    except Exception as error:
        db.close()
        is_read_only = getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY"
        if is_read_only and os.access(path, os.W_OK):
            raise sqlite3.DatabaseError("the file's header is damaged") from None
        raise
    return db


def _definitions(db: sqlite3.Connection) -> set[bytes]:
    rows = db.execute("SELECT CAST(sql AS BLOB) FROM sqlite_master WHERE sql IS NOT NULL")
    return {b"".join(sql.split()) for (sql,) in rows}


def insert(db: sqlite3.Connection, table: str, row: Row, its_checksum: object) -> None:
    row_id = db.execute(_INSERTS[table], row).lastrowid
    if its_checksum is not None:
        db.execute(f"REPLACE INTO {table}_checksums VALUES (?, ?)", (row_id, its_checksum))


def read(db: sqlite3.Connection, table: str, after: int, limit: int) -> list[Row]:
    """The oldest rows past an id, each with its checksum or None at its end. Raises ERRORS."""
    columns = "is_sample, topic, key, value" if table == "outbox" else "key, value"
    query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    rows = db.execute(query, (after, limit)).fetchall()
    ids = [after, *(row[0] for row in rows)]
    query = f"SELECT id, checksum FROM {table}_checksums WHERE id > ? AND id <= ?"
    checksums = dict(db.execute(query, (after, ids[-1])))
    # Rows are deleted by their ids, so a wrong one could take others with it.
    if any(one >= other for one, other in pairwise(ids)) or checksums.keys() - set(ids):
        raise sqlite3.DatabaseError("rows are missing or out of order")
    return [(*row, checksums.get(row[0])) for row in rows]


def rescue(damaged: Path, db: sqlite3.Connection) -> tuple[int, int]:
    """Copy what can be read of a damaged file. Raises sqlite3.Error if `db` cannot be written.

    Returns how many rows it copied, and how many more the file is known to have had.
    """
    copied = missing = 0
    with contextlib.closing(_connect(damaged)) as old, db:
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
