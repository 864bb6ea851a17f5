"""Run as a module, this records what the installed Slurm answers about the mix of jobs."""

import gzip
import json
import os
import re
import subprocess
import time
import urllib.request
from contextlib import closing

from jobtide.runtime.text import to_text
from jobtide.sources.slurm.commands import CommandSource
from jobtide.sources.slurm.processes import environment
from jobtide.sources.slurm.rest import RestSource
from jobtide.sources.slurm.rest_client import RestClient
from tests.servers import scratch
from tests.servers.slurm import OPERATOR, REST_URL, SlurmCluster
from tests.servers.slurm_mix import submit_mix
from tests.support.recorded_slurm import RECORDINGS, SEPARATOR, file_of, separator_in


def record(cluster):
    ids = submit_mix(cluster)
    cluster.run("scontrol", "update", "node=node01", "state=drain", "reason=test", user=[])
    folder = RECORDINGS / re.search(r"\d+\.\d+", cluster.run("sinfo", "--version"))[0]
    folder.mkdir(parents=True, exist_ok=True)
    time.sleep(1)
    now = int(time.time())

    def run(command, variables, _):
        variables = environment(os.environ) | variables | cluster.variables
        output = subprocess.run(command, env=variables, check=True, capture_output=True).stdout
        separator = separator_in(command, variables)
        (folder / f"{command[0]}.txt").write_bytes(
            output.replace(separator.encode(), SEPARATOR.encode())
        )
        return to_text(output)

    class Client(RestClient):
        def get(self, path, deadline):
            status, text = super().get(path, deadline)
            if status == 200:
                # Again, for the bytes as they were sent.
                token = cluster.token_file.read_text()
                headers = {"X-SLURM-USER-NAME": OPERATOR, "X-SLURM-USER-TOKEN": token}
                with self._opener.open(urllib.request.Request(REST_URL + path, None, headers)) as r:
                    (folder / file_of(path)).write_bytes(gzip.compress(r.read(), mtime=0))
            return status, text

    for source in (CommandSource(30, run), RestSource(Client(REST_URL, cluster.token_file), 30)):
        replies = [source.jobs(), source.nodes(), source.shares(), source.scheduler_stats()]
        for reply in [*replies, source.ended_runs(now - 3600, now)]:
            assert not reply.error or reply.is_unavailable, reply.error
    (folder / "mix.json").write_text(json.dumps({"now": now, "ids": ids}, indent=1) + "\n")


if __name__ == "__main__":
    with (
        scratch() as top,
        closing(SlurmCluster(top, accounting=True, rest=True)) as started,
        started.network(),
    ):
        record(started)
