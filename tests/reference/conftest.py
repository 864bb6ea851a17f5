"""Checks against recorded pools and the old cron script, in the folder that REFERENCE names."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    if "REFERENCE" not in os.environ:
        pytest.skip("REFERENCE names no folder of recorded data")
    return Path(os.environ["REFERENCE"]).resolve()
