"""The points that a release left waiting for carbon are delivered."""

import os
import shutil
from pathlib import Path

from tests.support import free_port, jobtide
from tests.support.carbon import carbon_at

STORED = Path(__file__).parent / "stored"


def test_a_stored_backlog_is_sent_first_and_in_order(tmp_path):
    port = free_port()
    shutil.copytree(STORED / "graphite-backlog-1", tmp_path / f"graphite-backlog-127.0.0.1-{port}")
    environment = os.environ | {"JOBTIDE_STATE_DIRECTORY": str(tmp_path)}

    with carbon_at(port) as lines:
        jobtide("run", "--demo", "--graphite", f"127.0.0.1:{port}", "--cycles", 1, env=environment)

    assert lines[:3] == [
        "collect.condor.lab.cm.slots.Busy 4 1750000020",
        "collect.condor.lab.cm.slots.Busy 5 1750000080",
        "collect.condor.lab.cm.account.zürich.cores 2.5 1750000080",
    ]
