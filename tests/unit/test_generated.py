"""The generated docs and carbon rules are those of the code."""

import configparser
import re

import pytest

from jobtide.metrics.catalogue.lookup import SERIES
from tests.generated.files import FILES, current_text, wanted_text, with_tables
from tests.support.series import example_path

START, END = "<!-- make generated: a -->\n", "<!-- end -->\n"


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_up_to_date(name):
    assert current_text(name) == wanted_text(name), f"{name} is out of date: run `make generated`"


def test_the_prose_around_a_table_is_kept():
    page = f"before\n{START}old\n{END}after\n"
    assert with_tables(page, {"a": "new\n"}) == f"before\n{START}\nnew\n\n{END}after\n"


@pytest.mark.parametrize(
    "page", ["", START, f"{START}prose\n<!-- make generated: b -->\n{END}", (START + END) * 2]
)
def test_a_page_without_one_pair_of_markers_is_refused(page):
    with pytest.raises(ValueError, match="make generated: a"):
        with_tables(page, {"a": "new\n"})


@pytest.mark.parametrize("name", ["ana", "join", "source"])
def test_carbon_aggregates_every_series_as_it_is_declared(name):
    rules = configparser.ConfigParser(interpolation=None)
    rules.read_string(current_text("ops/graphite/storage-aggregation.conf"))
    for series in SERIES:
        for kind in series.kinds:
            path = f"collect.{example_path(kind, series, name)}"
            rule = next(s for s in rules.sections() if re.search(rules[s]["pattern"], path))
            assert rules[rule]["aggregationMethod"] == series.aggregation, path
