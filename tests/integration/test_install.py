"""Installed away from the checkout, with no extras."""

import shutil
import sys

import pytest

from tests.servers import call
from tests.support import ROOT, graphite_values


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_when_installed_from(origin, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip"]
    if origin == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "all"]):
            call("git", *arguments, cwd=source)
        package = f"git+file://{source}"
    into = ["--python", tmp_path / "venv/bin/python"]
    call(*pip, *into, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package)
    shutil.rmtree(source)
    program = tmp_path / "venv/bin/jobtide"

    values = graphite_values(call(program, "run", "--demo", "--cycles", 1, cwd=tmp_path))

    assert values["collect.condor.demo.cm_example_org.join.coverage"] == 100
    refusal = call("sh", "-c", f"{program} collect --pool 127.0.0.1:1 2>&1; echo $?")
    assert refusal.endswith("run pip install '.[condor]' in a checkout of jobtide\n2\n")
