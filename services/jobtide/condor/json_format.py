"""What `condor_status`, `condor_q` and `condor_history` write with -json."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

# Between the arrays of several schedds: white space, and lines that are not JSON.
_BETWEEN = re.compile(r"(?:\s+|(?<![^\n])(?:--|\*\*\*|#|All queues)[^\n]*)*+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_json(data: bytearray) -> Iterator[object]:
    """Each entry; an ad is a dict. Raises ValueError."""
    try:
        # Leaving each ad as bytes until its turn keeps one ad's dict in memory, not all.
        entries = msgspec.json.decode(data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        yield from _parse_leniently(data.decode())
        return
    decode = msgspec.json.Decoder().decode
    for entry in entries:
        try:
            yield decode(entry)
        except (msgspec.DecodeError, RecursionError):
            yield from _parse_leniently(bytes(entry).decode())


def _parse_leniently(text: str) -> Iterator[object]:
    """Slower, but it takes several arrays, one ad a line and banners, and says what is wrong."""
    decoder = json.JSONDecoder(strict=False, object_hook=_encodable if r"\u" in text else None)
    position = 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or not re.search(r"[\]}]", text[error.pos :]):
                raise ValueError(f"cut off in line {error.lineno}") from None
            raise ValueError(f"not valid JSON in line {error.lineno}: {error.msg}") from None
        except RecursionError:
            raise ValueError("nested too deeply to be ads") from None
        yield from document if isinstance(document, list) else [document]


def _encodable(ad: dict[str, Any]) -> dict[str, Any]:
    return {k: _SURROGATE.sub("\ufffd", v) if isinstance(v, str) else v for k, v in ad.items()}
