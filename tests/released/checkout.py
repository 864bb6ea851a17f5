"""The release's own code, from the repository's history."""

import subprocess

from tests.support import ROOT

RELEASE = "0778c84"


def released_code(folder):
    """A launcher with which `jobtide` runs the release's code."""
    archive = folder / "release.tar"
    subprocess.run(["git", "-C", ROOT, "archive", "-o", archive, RELEASE], check=True)
    (folder / "release").mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", folder / "release"], check=True)
    return "env", f"PYTHONPATH={folder}/release/services"
