"""`--slurm` and `--demo` choose the sources of `collect` and `run`."""

import os

import pytest

from tests.support import graphite_values, jobtide
from tests.support.ads import as_json, slot


def schedulers(values):
    return {path.split(".")[1] for path in values} - {"jobtide"}


@pytest.fixture
def without_slurm(tmp_path):
    return os.environ | {"PATH": str(tmp_path)}


def test_the_demo_has_a_cluster_but_not_under_the_legacy_rules():
    assert schedulers(graphite_values(jobtide("collect", "--demo").stdout)) == {"condor", "slurm"}
    assert schedulers(graphite_values(jobtide("collect", "--demo", "--legacy").stdout)) == {
        "condor"
    }
    assert ".slurm." not in jobtide("collect", "--demo", "--diff").stdout


@pytest.mark.parametrize("command", [["collect"], ["run", "--cycles", 1]], ids=["collect", "run"])
def test_a_pool_is_written_beside_a_cluster_that_cannot_be_asked(command, without_slurm, tmp_path):
    (tmp_path / "slots.json").write_text(as_json([slot()]))
    flags = ["--slurm", "--cluster", "hpc", "--slots", tmp_path / "slots.json"]
    values = graphite_values(jobtide(*command, *flags, env=without_slurm, status=1).stdout)
    assert schedulers(values) == {"condor"}
    assert values["collect.jobtide.source.squeue.hpc.up"] == 0
