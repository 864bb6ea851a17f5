import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtide.producers.slot_poller.poller import SlotAd
from jobtide.runtime.errors import InputError
from jobtide.sources.condor import files, json_format
from jobtide.sources.condor.expressions import evaluate
from jobtide.sources.condor.files import AdFile
from jobtide.sources.condor.interface import Query
from tests.support.ads import as_json, as_long, job, slot

ADS = [slot(1, RemoteOwner='Müller "x"@example.org', CPUsUsage=0.5), slot(2, SlotIsHealthy=False)]
JSON, LONG = as_json(ADS), as_long(ADS)
BANNER = "\n-- Schedd: ap1.example.org : <192.0.2.1:9618?... @ 01/02/26 03:04:05\n"


def read(tmp_path, content):
    path = tmp_path / "ads"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    ads = AdFile(path, Query(SlotAd))
    return [SlotAd(**{name: getattr(ad, name) for name in SlotAd.__struct_fields__}) for ad in ads]


def respelt(case):
    return [{case(name): value for name, value in ad.items()} for ad in ADS]


FORMS = {
    "long": LONG,
    "long without its last blank line": LONG.rstrip(),
    "long without blank lines": LONG.replace("\n\n", "\n"),
    "long with banners": BANNER + LONG + "All queues are empty\n",
    "long with stars": LONG.replace("\n\n", "\n*** Offset = 0 ClusterId = 1\n"),
    "long in upper case": as_long(respelt(str.upper)),
    "json in lower case": as_json(respelt(str.lower)),
    "json with escapes": json.dumps(ADS),
    "json arrays in a row": as_json(ADS[:1]) + "[]" + as_json(ADS[1:]),
    "json arrays with banners": BANNER + as_json(ADS[:1]) + BANNER + as_json(ADS[1:]),
    "json lines": "".join(json.dumps(ad) + "\n" for ad in ADS),
    "json with other ads": as_json([*ADS, job(), {"MyType": "Scheduler", "Name": "ap1"}]),
    "json with nulls": as_json([ad | {"Memory": None} for ad in ADS]),
}
SAVINGS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, form, saving):
    ads = read(tmp_path, SAVINGS[saving](FORMS[form]))
    assert ads == read(tmp_path, JSON)
    assert (ads[0].remote_owner, ads[0].used_cores, ads[1].healthy) == (
        ADS[0]["RemoteOwner"],
        0.5,
        False,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (JSON[:-40], "cut off"),
        (JSON.rstrip()[:-1], "cut off"),
        (LONG[:-5], "cut off"),
        (LONG[: LONG.rindex("RemoteOwner")], "cut off"),
        (LONG[: LONG.rindex("Owner")], "cut off"),
        (gzip.compress(JSON.encode())[:-9], "gzip file is cut off"),
        (JSON[: JSON.index("},") + 2], "cut off"),
        ('[{"Name": "' + "x" * (17 << 20), "limit of 16 MiB"),
        (JSON.replace(",", "", 1), "not valid JSON in line 4"),
        ("[" * 100_000, "nested too deeply"),
        (as_json([job()]), "no Machine ads, only 'Job'"),
        (as_long([job(MyType=None)]), "no Machine ads"),
        ("Name  OpSys  State\nslot1 LINUX  Idle\n", "-json or -long"),
        ("<?xml version='1.0'?>\n<classads/>\n", "-json or -long"),
        (bytes(range(256)), "-json or -long"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [1, 7, 150, 400])
def test_where_a_files_chunks_end_makes_no_difference(tmp_path, monkeypatch, form, size):
    expected = read(tmp_path, JSON)
    monkeypatch.setattr(files, "_HEAD_CHARS", 130 + size)
    monkeypatch.setattr(json_format, "_CHUNK_CHARS", size)
    assert read(tmp_path, FORMS[form]) == expected
    tricky = [slot(n, Activity='"},{', Nested=[{"a": 1}, {"b": "]"}]) for n in range(9)]
    assert [ad.activity for ad in read(tmp_path, as_json(tricky))] == ['"},{'] * 9


def test_a_spelling_or_an_odd_value_that_first_comes_late_in_a_file_is_read(tmp_path):
    ads = [slot(n, JobId="1.0") for n in range(3000)]
    ads[2000] = slot(2000, Cpus=None, CPUS=7)
    ads[2900] = slot(2900, Cpus="9")
    assert [ad.cpus for ad in read(tmp_path, as_json(ads)) if ad.cpus != 1] == [7, 9]


def test_one_odd_ad_spares_the_others(tmp_path):
    odd = '{"Name": "a\\ud800", "Cpus": 1e999, "State": {"x": 1}, "Activity": "%s"}' % ("x" * 5000)
    first, *rest = read(tmp_path, f"[{odd}, 17, {JSON[1:]}")
    assert (first.name, set(first.unreadable)) == ("a\ufffd", {"Cpus", "State", "Activity"})
    assert rest == read(tmp_path, JSON)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("8 * 3600", 28800),
        ("((rss + 1023) / 1024)", 2),
        ("7 / 2.0E+00", 3.5),
        ("-7 / 2", -3),
        ("twice + 1", 2051),
        *((bad, None) for bad in ("1 / 0", "9 ** 9 ** 9", "absent", "loop", "f(1)", "1if 1else 2")),
    ],
)
def test_arithmetic(source, value):
    attributes = {"RSS": 1025, "twice": "/Expr(2 * rss)/", "loop": "/Expr(loop + 1)/"}
    assert evaluate(source, attributes) == value


@given(
    st.sampled_from([JSON, LONG]), st.integers(0, 600), st.integers(0, 30), st.binary(max_size=8)
)
def test_damage_gives_ads_or_a_refusal(tmp_path_factory, text, at, cut, junk):
    data = text.encode()
    try:
        ads = read(tmp_path_factory.getbasetemp(), data[:at] + junk + data[at + cut :])
    except InputError as error:
        assert len(str(error).splitlines()) == 1  # noqa: PT017
    else:
        assert ads
