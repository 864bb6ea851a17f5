import time

import pytest

from jobtide.runtime.settings import Nodes, Settings, Slurm
from jobtide.tools.doctor.slurm import check_slurm
from tests.support import free_port, jobtide
from tests.support.recorded_slurm import Recording
from tests.support.slurmrestd import slurmrestd, token


@pytest.fixture
def check(tmp_path):
    def lines(url, cluster="test", hours=24):
        (tmp_path / "token").write_text(token(sun="ana", exp=time.time() + 3600 * hours))
        slurm = Slurm(enabled=True, url=url, token_file=str(tmp_path / "token"), timeout_seconds=30)
        return "\n".join(map(str, check_slurm(Settings(slurm=slurm, nodes=Nodes(cluster=cluster)))))

    return lines


def recorded(request):
    return Recording("24.11").get(request.path, None)


def test_a_healthy_cluster_has_no_problem(check):
    with slurmrestd(recorded) as server:
        output = check(server.url)
    assert "is ana's, and expires in 24.0 hours" in output
    # The array of 500, and a held, a suspended and a running job.
    assert "ok    Slurm's controller lists 503 jobs and 2 nodes" in output
    assert "FAIL" not in output
    assert "WARN" not in output


@pytest.mark.parametrize("cluster", [None, "hpc"])
def test_another_name_for_the_cluster_is_a_warning(check, cluster):
    with slurmrestd(recorded) as server:
        output = check(server.url, cluster)
    assert (
        f"WARN  Slurm calls the cluster test, but its series are under {cluster or 'default'}"
        in output
    )
    assert 'Set nodes.cluster = "test"' in output


def test_an_expired_token_is_not_sent(check):
    with slurmrestd(recorded) as server:
        output = check(server.url, hours=-1)
    assert "has expired\n      Make one with: scontrol token" in output
    assert server.requests == []


def test_slurmrestd_being_down_is_one_problem(check):
    output = check(f"http://127.0.0.1:{free_port()}")
    assert output.count("FAIL") == 1
    assert "Check slurm.url" in output


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((404, ""), ("WARN", "set up slurmdbd")),
        ((500, "{}"), ("FAIL  Slurm's accounting", "slurmrestd and slurmdbd run")),
    ],
)
def test_missing_accounting_is_a_warning_and_broken_accounting_a_problem(check, response, words):
    with slurmrestd(lambda r: response if "slurmdb" in r.path else recorded(r)) as server:
        output = check(server.url)
    assert [word for word in words if word not in output] == []


def test_missing_commands_are_named(tmp_path):
    output = jobtide("doctor", "--slurm", status=1, env={"PATH": str(tmp_path)}).stdout
    assert "FAIL  Slurm's commands are not on the PATH: squeue, sinfo, sacct" in output
