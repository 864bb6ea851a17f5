import json
import unicodedata

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from jobtide.runtime.escapes import escaped, escaped_json
from tests.support import complaint, jobtide
from tests.support.ads import job, slot, write_pool

HOSTILE = "a\x1b[2J\x9b\u202e\n2026-01-01T00:00:00Z error forged"
TEXTS = st.text(st.characters(max_codepoint=0x2100, codec="utf-8"))


def has_controls(text):
    return any(unicodedata.category(char) in ("Cc", "Zl", "Zp") for char in text)


@given(TEXTS)
def test_no_control_character_is_left_and_json_keeps_its_value(text):
    line = escaped_json(msgspec.json.encode(text))
    assert not has_controls(escaped(text) + line.decode())
    assert json.loads(line) == text


def test_other_text_stays_as_it_is():
    assert escaped("zürich \\ 東京\t\x1b") == "zürich \\ 東京\\t\\x1b"


def test_an_id_in_the_log_is_escaped_and_forges_no_line(tmp_path):
    odd = {"GlobalJobId": f"ap1.example.org#{HOSTILE}"}
    flags = write_pool(tmp_path, [slot(Cpus="x", **odd)], [job(**odd)])
    (line,) = jobtide("collect", *flags).stderr.splitlines()
    assert "ap1.example.org#a\\x1b[2J\\x9b\\u202e\\n2026-01-01T00:00:00Z error forged" in line


def test_an_error_message_is_escaped(tmp_path):
    line = complaint("collect", "--slots", tmp_path / HOSTILE)
    assert "a\\x1b[2J\\x9b\\u202e" in line
    assert not has_controls(line)
