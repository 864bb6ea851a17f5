"""Files of ads that something rewrites between the polls."""

import subprocess

import pytest

from jobtide.metrics.legacy import rules_for
from jobtide.metrics.points import source_findings
from jobtide.runtime.errors import InputError
from jobtide.sources.condor.files import FileSource
from jobtide.tools.collect import evaluate, observe
from tests.support import JOBTIDE
from tests.support.ads import NOW, POOL, P, job, settings, slot, write_pool

DAMAGE = {
    "missing": lambda path: path.unlink(),
    "half written": lambda path: path.write_text(path.read_text()[:90]),
    "not ads": lambda path: path.write_text("Error: communication error\n"),
    "empty": lambda path: path.write_text(""),
}
# condor_q prints nothing for an empty queue.
CASES = [
    (name, kind)
    for name in ("slots", "jobs")
    for kind in DAMAGE
    if (name, kind) != ("jobs", "empty")
]


def polled(source):
    observed = observe(source, NOW, settings())
    values, _ = evaluate(observed, rules_for(settings()))
    return values, [finding.kind for finding in source_findings(observed.sources, NOW)]


@pytest.fixture
def source(tmp_path):
    write_pool(tmp_path, [slot()], [job()])
    return FileSource(POOL, tmp_path / "slots.json", tmp_path / "jobs.json")


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_file_that_is_bad_for_one_poll_is_a_gap(source, tmp_path, name, kind):
    before, findings = polled(source)
    assert (before[f"{P}.owner.ana.efficiency"], findings) == (90, [])
    DAMAGE[kind](tmp_path / f"{name}.json")
    during, findings = polled(source)
    assert findings == ["source_down"]
    assert f"{P}.owner.ana.efficiency" not in during
    assert during.get(f"{P}.slots.Busy") == (None if name == "slots" else 1)
    write_pool(tmp_path, [slot()], [job()])
    after, findings = polled(source)
    assert (after.keys(), after[f"{P}.owner.ana.efficiency"], findings) == (before.keys(), 90, [])


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_file_that_is_bad_from_the_start_is_refused(source, tmp_path, name, kind):
    DAMAGE[kind](tmp_path / f"{name}.json")
    with pytest.raises(InputError, match=f"{name}.json"):
        polled(source)


def test_run_goes_on_after_a_poll_with_an_empty_file(tmp_path):
    flags = write_pool(tmp_path, [slot()], [job()])
    command = [JOBTIDE, "run", "--interval", "1", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:

        def reaches(up):
            line = f".source.collector.cm_example_org.up {up} "
            return any(line in each for each in run.stdout)

        try:
            assert reaches(1)
            (tmp_path / "slots.json").write_text("")
            assert reaches(0)
            write_pool(tmp_path, [slot()], [job()])
            assert reaches(1)
        finally:
            run.kill()
