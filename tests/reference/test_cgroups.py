import json
import re

import pytest

from tests.support import jobtide, json_lines
from tests.support.trees import write_tree


def watch(reference, name, folder):
    files = json.loads((reference / f"data/cgroups/{name}.json").read_text())
    write_tree(folder / name, files)
    node = name.rpartition(".")[2]
    result = jobtide(
        "node-watcher", "--cgroup-root", folder / name, "--node", node, "--once", "--print"
    )
    assert "unknown" not in result.stderr
    (folder / f"{name}.jsonl").write_text(result.stdout)
    return files, json_lines(result.stdout)


RECORDED = [
    f"{version}-multistep.{node}" for version in ("v1", "v2") for node in ("node01", "node02")
]


@pytest.mark.parametrize(
    "name", [*RECORDED, "treydock-cgroup_exporter-v1", "treydock-cgroup_exporter-v2"]
)
def test_every_job_and_step_has_its_files_figures(reference, tmp_path, name):
    files, events = watch(reference, name, tmp_path)
    expected = {}
    for path, text in files.items():
        if match := re.search(r"job_(\d+)(?:/step_(\w+))?/([a-z_.]+)$", path):
            figures = expected.setdefault(match.group(1, 2), {})
            words = dict(line.split()[:2] for line in text.splitlines() if " " in line)
            if match[3] == "cpuacct.usage":
                figures["cpu_seconds"] = int(text) / 1e9
            elif match[3] == "cpu.stat" and "usage_usec" in words:
                figures["cpu_seconds"] = int(words["usage_usec"]) / 1e6
            elif match[3] == "memory.stat":
                figures["rss_bytes"] = int(words.get("total_rss") or words["anon"])
            elif match[3] in ("memory.current", "memory.usage_in_bytes"):
                figures["memory_bytes"] = int(text)
    samples = {(e["job_id"], e["step"]): e for e in events if e["type"] == "CgroupSample"}
    starts = [e for e in events if e["type"] == "CgroupStart"]
    assert len(starts) == len(samples) == len(expected)
    assert {key: {n: samples[key][n] for n in expected[key]} for key in samples} == expected
    assert all(each["cpus"] and each["memory_limit_bytes"] for each in starts)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stat_finds_the_largest_task_that_sstat_misses(reference, tmp_path, version):
    arguments = []
    for node in ("node01", "node02"):
        watch(reference, f"{version}-multistep.{node}", tmp_path)
        arguments += ["--events", tmp_path / f"{version}-multistep.{node}.jsonl"]
    (step,) = json_lines(jobtide("stat", "1.1", *arguments, "--json").stdout)
    assert (step["nodes"], step["tasks"], step["max_rss_node"], step["max_rss_task"]) == (
        2,
        4,
        "node02",
        3,
    )
    assert step["max_rss_bytes"] == pytest.approx(118e6, rel=0.1)
