from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.metrics.ascii_names import ascii_path, is_queryable
from tests.support import graphite_values, jobtide
from tests.support.ads import P, job, slot, write_pool


@pytest.mark.parametrize(
    ("path", "escaped"),
    [
        ("a.zürich.b", "a.z%C3%BCrich.b"),
        ("main_(new)", "main_%28new%29"),
        ("[::1]:9618", "%5B::1%5D:9618"),
        ("z%C3%BCrich", "z%25C3%25BCrich"),
        ("cm-1_a:9618.ana@lab", "cm-1_a:9618.ana@lab"),
    ],
)
def test_only_what_a_query_cannot_spell_is_escaped(path, escaped):
    assert ascii_path(path) == escaped


@given(st.text(max_size=20) | st.text("%C3Bü(._", max_size=20))
def test_an_escaped_path_can_be_queried_and_decoded(path):
    assert is_queryable(ascii_path(path))
    assert unquote(ascii_path(path)) == path


def test_long_names_fit_a_file_name_and_stay_apart_even_from_their_own_escapes():
    names = {"ü" * 99 + "a", "ü" * 99 + "b", "(" * 200, "a" * 251, "a" * 252, "a" * 253}
    names |= set(map(ascii_path, names))
    escaped = set(map(ascii_path, names))

    assert len(escaped) == len(names)
    assert max(map(len, escaped)) == 251


@pytest.mark.parametrize("command", [("collect",), ("run", "--cycles", 1)], ids=lambda c: c[0])
def test_printed_lines_are_escaped_only_when_that_is_set(tmp_path, monkeypatch, command):
    source = write_pool(tmp_path, [slot()], [job(AcctGroup="zürich")])
    plain = graphite_values(jobtide(*command, *source).stdout)
    monkeypatch.setenv("JOBTIDE_GRAPHITE_ASCII_NAMES", "true")
    escaped = graphite_values(jobtide(*command, *source).stdout)

    assert plain[f"{P}.account.zürich.cores"] == escaped[f"{P}.account.z%C3%BCrich.cores"] == 1
    assert set(map(unquote, escaped)) == set(plain)
