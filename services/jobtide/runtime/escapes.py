"""Escaping control characters, so that a user's text cannot control a terminal or forge a line."""

import re

# C0, DEL and C1; the line and paragraph separators; the overrides of the text's direction.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# The same in UTF-8, without C0, which JSON has escaped already.
_CONTROL_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def escaped(text: str) -> str:
    r"""The text with each control character written as in Python, such as \n or \x1b."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escaped_json(line: bytes) -> bytes:
    """The same JSON value, with no raw control character in its strings."""
    if line.isascii() and b"\x7f" not in line:
        return line
    return _CONTROL_IN_JSON.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), line)
