import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.metrics.paths import is_storable, number, path_part


@given(st.text(max_size=400))
def test_any_name_makes_one_storable_level(name):
    part = path_part(name)
    assert is_storable(part, 1)
    assert len(part.encode()) <= 200
    assert not set(part) & set("./;")


def test_long_names_that_begin_alike_stay_apart():
    assert path_part("ü" * 300 + "a") != path_part("ü" * 300 + "b")


@pytest.mark.parametrize(
    ("value", "text"),
    [(100, "100"), (0.5, "0.5"), (12.3456, "12.35"), (-0.001, "0"), (1e15, "1" + "0" * 15)],
)
def test_numbers_have_at_most_two_decimals(value, text):
    assert number(value) == text
