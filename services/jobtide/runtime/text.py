"""Files that people hand us, as text."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from jobtide.runtime.errors import InputError

# Files of ads and events are streamed, so only one line or ad has a limit.
MAX_ENTRY_CHARS = 16 << 20

_MAX_SMALL_CHARS = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# HTCondor passes on whatever bytes a submit file held.
codecs.register_error("jobtide", _as_windows_1252)


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "jobtide")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A file or pipe: unzipped, decoded, with no byte-order mark or CR.

    Whatever goes wrong in reading it, and any ValueError, becomes an InputError that names it.
    """
    try:
        with path.open("rb") as file:
            data: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file
            yield io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), errors="jobtide")
    except EOFError:
        raise InputError(f"{path}: the gzip file is cut off") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def lines_of(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_ENTRY_CHARS):
        if len(line) == MAX_ENTRY_CHARS:
            raise ValueError(f"a line is longer than the limit of {MAX_ENTRY_CHARS >> 20} MiB")
        yield line


def read_small(path: Path) -> str:
    with open_text(path) as file:
        if len(text := file.read(_MAX_SMALL_CHARS + 1)) > _MAX_SMALL_CHARS:
            raise ValueError(f"larger than the limit of {_MAX_SMALL_CHARS >> 20} MiB")
    return text


def read_secret(path: str) -> str:
    """Without the line break that editors and `echo` add."""
    return read_small(Path(path)).rstrip("\n")
