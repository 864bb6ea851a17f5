"""A streaming parser for the -json output of `condor_status`, `condor_q` and `condor_history`."""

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

# A fast path that decodes a JSON array to typed ads. It returns None if it cannot.
ArrayDecoder = Callable[[str], list[Any] | None]

_CHUNK_CHARS = 1 << 18
_BETWEEN_ENTRIES = re.compile(r"[\s,]*+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _encodable(ad: dict[str, Any]) -> dict[str, Any]:
    """The ad with lone surrogates replaced, since UTF-8 cannot encode them."""
    return {k: _SURROGATE.sub("\ufffd", v) if isinstance(v, str) else v for k, v in ad.items()}


_LENIENT = json.JSONDecoder(strict=False, object_hook=_encodable)


def parse_json(
    head: str, file: TextIO, decode_array: ArrayDecoder
) -> Iterator[tuple[list[object], bool]]:
    """Yield batches of entries, and whether each batch may hold expressions.

    `head` is the text that was already read from `file`. The input may be one array, several in a
    row, or one ad after another. Raises ValueError.
    """
    return _ChunkParser(head, file, decode_array).batches()


class _ChunkParser:
    """The state of `parse_json`: the chunk of text in memory, and the position in it."""

    def __init__(self, head: str, file: TextIO, decode_array: ArrayDecoder) -> None:
        self._decode_array = decode_array
        self._file = file
        self._text = head
        self._position = 0
        self._lines_before = 0
        self._may_try_fast_path = True

    def batches(self) -> Iterator[tuple[list[object], bool]]:
        in_array = False
        while True:
            separator = _BETWEEN_ENTRIES if in_array else BETWEEN_DOCUMENTS
            gap = separator.match(self._text, self._position)
            assert gap
            if gap.end() == len(self._text):
                if self._read_more():
                    continue
                if in_array:
                    raise ValueError(f"cut off in line {self._line_number(gap.end())}")
                return
            self._position = gap.end()
            if self._text[self._position] == ("]" if in_array else "["):
                in_array = not in_array
                self._position += 1
                continue
            batch = self._parse_many() if in_array else None
            if batch is None:
                batch = self._parse_one()
            if batch is not None:
                yield batch

    def _read_more(self) -> bool:
        """Drop the parsed text and append the next chunk. Returns False at the end of the file."""
        rest = self._text[self._position :]
        if len(rest) > MAX_ENTRY_CHARS:
            limit = f"the limit of {MAX_ENTRY_CHARS >> 20} MiB"
            line = self._line_number(self._position)
            raise ValueError(f"the ad in line {line} is larger than {limit}")
        more = self._file.read(max(_CHUNK_CHARS, len(rest)))
        if more:
            self._lines_before = self._line_number(self._position) - 1
            self._text, self._position, self._may_try_fast_path = rest + more, 0, True
        return bool(more)

    def _line_number(self, position: int) -> int:
        return self._lines_before + self._text.count("\n", 0, position) + 1

    def _parse_many(self) -> tuple[list[object], bool] | None:
        """Fast path: decode all the whole entries of the chunk at once.

        It is tried once for each chunk, and returns None if it does not apply.
        """
        if not self._may_try_fast_path:
            return None
        self._may_try_fast_path = False
        # Strings and nested ads have braces too, so try the likeliest ends of an ad first.
        for closing in ("\n}", "},\n", "},", "}"):
            end = self._text.rfind(closing, self._position) + closing.index("}") + 1
            if end <= max(closing.index("}"), self._position):
                continue
            array_text = f"[{self._text[self._position : end]}]"
            try:
                entries = self._decode_array(array_text) or msgspec.json.decode(array_text)
            except (msgspec.DecodeError, RecursionError):
                continue
            self._position = end
            return entries, may_hold_expression(array_text)
        return None

    def _parse_one(self) -> tuple[list[object], bool] | None:
        """Slow path: decode one entry leniently, or raise a ValueError that says what is wrong.

        Returns None if it had to read more text first; the caller then tries again.
        """
        try:
            entry, end = _LENIENT.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            is_in_string = error.msg.startswith("Unterminated")
            is_at_end = is_in_string or "\n" not in self._text[error.pos : -1]
            if is_at_end and self._read_more():
                return None
            is_cut = is_in_string or "}" not in self._text[error.pos :]
            problem = "cut off" if is_at_end and is_cut else "not valid JSON"
            line = self._line_number(error.pos)
            raise ValueError(f"{problem} in line {line}: {error.msg}") from None
        except RecursionError:
            raise ValueError("nested too deeply to be ads") from None
        self._position = end
        return [entry], True
