"""Files that people hand us, as UTF-8."""

import codecs
import gzip
import json
import zlib
from pathlib import Path

from jobtide.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# HTCondor passes on whatever bytes a submit file held.
codecs.register_error("jobtide", _as_windows_1252)


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "jobtide")


def read_utf8(path: Path, max_bytes: int) -> bytearray:
    """The content of a file or pipe: unzipped, as valid UTF-8, with no byte-order mark or CR."""
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(_GZIP_MAGIC)
            read = gzip.GzipFile(fileobj=file).read if zipped else file.read
            data = bytearray()
            while len(data) <= max_bytes and (chunk := read(1 << 20)):
                data += chunk
    except EOFError:
        raise InputError(f"{path}: the gzip file is cut off") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB")
    encoding = json.detect_encoding(data)
    if encoding != "utf-8" or not data.isascii():
        data = bytearray(data.decode(encoding, "jobtide"), "utf-8")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data
