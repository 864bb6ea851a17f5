"""The report, in Chromium."""

import csv
import random
import shutil

import pytest

from tests.servers import need
from tests.support import jobtide
from tests.support.ads import NOW, as_json
from tests.support.history import finished

AWKWARD = ["<script>document.title='run'</script>", "=1+1", "$\\frac{$", "_hidden", "x" * 200]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    need("the browser test", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path):
    def opened(ads):
        (tmp_path / "history.json").write_text(as_json(ads))
        jobtide(
            "report",
            "--history",
            tmp_path / "history.json",
            "--out",
            tmp_path / "out",
            "--now",
            NOW,
        )
        # Away from its plots, and offline.
        shutil.copy(tmp_path / "out/index.html", tmp_path)
        page = browser.new_page(viewport={"width": 1100, "height": 900}, offline=True)
        page.goto((tmp_path / "index.html").as_uri())
        return page

    return opened


def history(users, seconds):
    chance = random.Random(1)
    return [
        finished(
            1000 * index + n,
            user,
            runtime=int(seconds * chance.lognormvariate(0, 1)),
            ago=chance.randrange(7 * 86400),
            RequestWalltime=seconds * (2 + index % 7) * (1 + 3 * (n % 2)),
            CpusProvisioned=1 + index % 4,
            MachineAttrCloudSite0=f"Site{index % 40}",
            AcctGroup=user,
        )
        for index, user in enumerate(users)
        for n in range(20)
    ]


@pytest.mark.parametrize(
    ("count", "seconds"), [(3, 2), (3, 2 * 86400), (40, 600), (200, 2), (200, 86400)]
)
def test_the_page_is_legible_and_has_every_user_and_point(opened, count, seconds):
    users = [f"user{n}@example.org" for n in range(count)]
    page = opened(history(users, seconds))

    assert sorted(page.locator("#users td:first-child").all_inner_texts()) == sorted(users)
    assert page.locator("figcaption b").all_inner_texts() == sorted(users)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1300] * 5
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    panels = page.evaluate(
        """[...document.querySelectorAll('svg')].map(svg => {
            const frame = svg.getBoundingClientRect();
            const box = element => element.getBoundingClientRect();
            const labels = [...svg.querySelectorAll('text')].map(box);
            const marks = [...svg.querySelectorAll('.medians, .whiskers, .outliers')]
                .filter(path => path.getAttribute('d')).map(box);
            return {
                inside: [...labels, ...marks].every(b => b.left >= frame.left
                    && b.right <= frame.right
                    && b.top >= frame.top - 1 && b.bottom <= frame.bottom + 1),
                apart: labels.every(a => labels.every(b => a === b || a.right <= b.left
                    || b.right <= a.left || a.bottom <= b.top + 3 || b.bottom <= a.top + 3)),
                legible: labels.length >= 4 && labels.every(label => label.height >= 11),
                medians: svg.querySelector('.medians').getAttribute('d').split('M').length - 1,
            };
        })"""
    )
    assert panels == [{"inside": True, "apart": True, "legible": True, "medians": 2}] * count


def test_awkward_names_stay_text(opened, tmp_path):
    page = opened(history(AWKWARD, 60))
    assert sorted(page.locator("#users td:first-child").all_inner_texts()) == sorted(AWKWARD)
    assert (page.locator("script").count(), page.title()[:8]) == (0, "Finished")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    with (tmp_path / "out/jobs.csv").open() as file:
        assert {row["user"] for row in csv.DictReader(file)} == {*AWKWARD, "'=1+1"} - {"=1+1"}


@pytest.mark.parametrize(
    ("ads", "words"),
    [([], "No jobs ran"), ([finished(RequestWalltime=None)], "No completed job has a site")],
)
def test_a_report_with_little_in_it_says_so(opened, ads, words):
    assert words in opened(ads).inner_text("body")
