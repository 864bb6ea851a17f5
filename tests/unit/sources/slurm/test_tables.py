import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.sources.slurm.tables import new_separator, rows_of

SEPARATOR = "|abcdefgh"
# Anything but the whole separator, which a user cannot know.
FIELD = st.lists(st.sampled_from(["\n", "\r", "|", "|abc", "x", "\u2028"])).map("".join)


def printed(rows):
    return "".join("".join(field + SEPARATOR for field in row) + "\n" for row in rows)


@given(st.lists(st.tuples(st.just("7"), FIELD, FIELD, FIELD).map(list), max_size=4))
def test_no_text_shifts_a_field_or_forges_a_row(rows):
    assert list(rows_of(printed(rows), SEPARATOR, 4)) == rows


def test_output_that_is_cut_within_a_row_is_refused():
    text = printed([["7", "\nname", "x"]])
    for length in range(1, len(text)):
        with pytest.raises(ValueError, match="row"):
            list(rows_of(text[:length], SEPARATOR, 3))


def test_a_row_of_another_width_is_refused():
    with pytest.raises(ValueError, match="3 fields, not 2"):
        list(rows_of(printed([["7", "a", "b"]]), SEPARATOR, 2))


def test_each_call_has_its_own_separator():
    assert len({new_separator() for _ in range(100)}) == 100
