"""What `condor_status`, `condor_q` and `condor_history` write with -json, a chunk at a time."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TextIO

import msgspec

from jobtide.runtime.text import MAX_ENTRY_CHARS
from jobtide.sources.condor.expressions import may_hold_expression
from jobtide.sources.condor.long_format import BANNERS

# Around the arrays of several schedds: white space, and lines that are not JSON.
BETWEEN_DOCUMENTS = re.compile(rf"(?:\s+|(?:{'|'.join(map(re.escape, BANNERS))})[^\n]*)*+")

# Reads a whole JSON array its own way, or gives None.
Quick = Callable[[str], list[Any] | None]

_CHUNK_CHARS = 1 << 18
_BETWEEN_ENTRIES = re.compile(r"[\s,]*+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _encodable(ad: dict[str, Any]) -> dict[str, Any]:
    return {k: _SURROGATE.sub("\ufffd", v) if isinstance(v, str) else v for k, v in ad.items()}


_LENIENT = json.JSONDecoder(strict=False, object_hook=_encodable)


def parse_json(head: str, file: TextIO, quick: Quick) -> Iterator[tuple[list[object], bool]]:
    """Batches of entries, and whether they may hold expressions. Raises ValueError.

    It takes one array, several in a row, or one ad after another.
    """
    return _Parser(head, file, quick).batches()


class _Parser:
    def __init__(self, head: str, file: TextIO, quick: Quick) -> None:
        self._quick = quick
        self._file = file
        self._text = head
        self._position = 0
        self._lines_before = 0
        self._may_hurry = True

    def batches(self) -> Iterator[tuple[list[object], bool]]:
        in_array = False
        while True:
            gap = (_BETWEEN_ENTRIES if in_array else BETWEEN_DOCUMENTS).match(
                self._text, self._position
            )
            assert gap
            if gap.end() == len(self._text):
                if self._read_more():
                    continue
                if in_array:
                    raise ValueError(f"cut off in line {self._line(gap.end())}")
                return
            self._position = gap.end()
            if self._text[self._position] == ("]" if in_array else "["):
                in_array = not in_array
                self._position += 1
            elif batch := (in_array and self._many()) or self._one():
                yield batch

    def _read_more(self) -> bool:
        rest = self._text[self._position :]
        if len(rest) > MAX_ENTRY_CHARS:
            limit = f"the limit of {MAX_ENTRY_CHARS >> 20} MiB"
            raise ValueError(f"the ad in line {self._line(self._position)} is larger than {limit}")
        more = self._file.read(max(_CHUNK_CHARS, len(rest)))
        if more:
            self._lines_before = self._line(self._position) - 1
            self._text, self._position, self._may_hurry = rest + more, 0, True
        return bool(more)

    def _line(self, position: int) -> int:
        return self._lines_before + self._text.count("\n", 0, position) + 1

    def _many(self) -> tuple[list[object], bool] | None:
        """Up to the chunk's last brace in one quick call, if that is a run of whole entries."""
        if not self._may_hurry:
            return None
        self._may_hurry = False
        # Strings and nested ads have braces too, so try the likeliest ends of an ad first.
        for closing in ("\n}", "},\n", "},", "}"):
            end = self._text.rfind(closing, self._position) + closing.index("}") + 1
            if end <= max(closing.index("}"), self._position):
                continue
            run = f"[{self._text[self._position : end]}]"
            try:
                entries = self._quick(run) or msgspec.json.decode(run)
            except (msgspec.DecodeError, RecursionError):
                continue
            self._position = end
            return entries, may_hold_expression(run)
        return None

    def _one(self) -> tuple[list[object], bool] | None:
        """Slower, but it takes more and says what is wrong. None if it needed more text."""
        try:
            entry, end = _LENIENT.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            is_at_end = (
                error.msg.startswith("Unterminated") or "\n" not in self._text[error.pos : -1]
            )
            if is_at_end and self._read_more():
                return None
            is_cut = error.msg.startswith("Unterminated") or "}" not in self._text[error.pos :]
            problem = "cut off" if is_at_end and is_cut else "not valid JSON"
            raise ValueError(f"{problem} in line {self._line(error.pos)}: {error.msg}") from None
        except RecursionError:
            raise ValueError("nested too deeply to be ads") from None
        self._position = end
        return [entry], True
