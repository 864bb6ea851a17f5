"""The spool's SQLite file: its tables, and the checksums of its rows.

The tables are a stored format: `user_version` numbers it. The checksums have tables of their own,
which triggers keep in step. So a release that knows no checksums can use the file too, and its rows
simply have none.
"""

import contextlib
import os
import sqlite3
import zlib
from itertools import pairwise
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
# The errors that the disk, the system or another process causes. Any other is the file's own.
_OUTSIDE_ERRORS = (
    *("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PERM", "SQLITE_READONLY"),
    *("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL", "SQLITE_NOMEM"),
)
# The sqlite3 module raises the second for a message that quotes damaged text, and the third for a
# damaged length.
ERRORS = (sqlite3.Error, UnicodeDecodeError, MemoryError)


def is_damage(error: Exception) -> bool:
    return not getattr(error, "sqlite_errorname", "").startswith(_OUTSIDE_ERRORS)


def checksum(*columns: object) -> int:
    found = 0
    for column in columns:
        found = zlib.crc32(column if isinstance(column, bytes) else repr(column).encode(), found)
    return found


def connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    # Damaged text need not be UTF-8.
    db.text_factory = bytes
    return db


def open_file(path: Path) -> sqlite3.Connection:
    """Open or create it. Raises one of ERRORS, or InputError if it is of a later format."""
    db = connect(path)
    try:
        if db.execute("PRAGMA user_version").fetchone()[0] in _LATER_VERSIONS:
            raise InputError(f"{path} was written by a later jobtide")
        db.executescript(_SET_UP)
        if db.execute("PRAGMA integrity_check(1)").fetchone() != (b"ok",):
            raise sqlite3.DatabaseError("the file is damaged")
        with new_in_memory() as sound:
            if not _definitions(db) >= _definitions(sound):
                raise sqlite3.DatabaseError("a table's definition is damaged")
    except Exception as error:
        db.close()
        is_read_only = getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY"
        if is_read_only and os.access(path, os.W_OK):
            raise sqlite3.DatabaseError("the file's header is damaged") from None
        raise
    return db


def new_in_memory() -> contextlib.closing[sqlite3.Connection]:
    db = sqlite3.connect(":memory:")
    db.executescript(_SET_UP)
    return contextlib.closing(db)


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
