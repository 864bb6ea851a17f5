"""Cgroup trees made of plain files."""

import shutil
from pathlib import Path

MIB = 1 << 20
V2_JOB = "system.slice/slurmstepd.scope/job_7"


def write_tree(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def v2(folder, cpu=2.0, rss=MIB, cache=0, pids=(), cpus="0-1", limit="max", kills=0):
    usec = int(cpu * 1e6)
    files = {
        "cpu.stat": f"usage_usec {usec}\nuser_usec {usec * 3 // 4}\nsystem_usec {usec // 4}\n",
        "memory.stat": f"anon {rss}\nfile {cache}\nanon_thp 0\npgmajfault {3 if rss else 0}\n",
        "memory.current": f"{rss + cache}\n",
        "memory.peak": f"{rss + cache}\n",
        "memory.events": f"oom 0\noom_kill {kills}\n",
        "memory.max": f"{limit}\n",
        "cpuset.cpus": f"{cpus}\n",
        "cgroup.procs": "".join(f"{pid}\n" for pid in pids),
    }
    return {f"{folder}/{name}": content for name, content in files.items()}


def v2_step(job=V2_JOB, step="0", **figures):
    step = f"{job}/step_{step}"
    limits = {name: figures[name] for name in ("cpus", "limit") if name in figures}
    return (
        v2(job, **figures | {"pids": ()})
        | v2(step, **figures | {"pids": (), "cpus": "", "limit": "max"})
        | v2(f"{step}/user", **limits)
        | v2(f"{step}/user/task_0", **figures)
    )


def v1(folder, cpu=2.0, rss=MIB, pids=(), kills=0, cpuacct="cpuacct"):
    procs = "".join(f"{pid}\n" for pid in pids)
    return {
        f"{cpuacct}/{folder}/cpuacct.usage": f"{int(cpu * 1e9)}\n",
        f"{cpuacct}/{folder}/cgroup.procs": procs,
        f"memory/{folder}/memory.stat": f"rss 1\ncache 1\ntotal_cache 0\ntotal_rss {rss}\n",
        f"memory/{folder}/memory.limit_in_bytes": "9223372036854771712\n",
        f"memory/{folder}/memory.oom_control": f"oom_kill_disable 0\noom_kill {kills}\n",
        f"memory/{folder}/cgroup.procs": procs,
    }


def place(root, folder, files):
    """Make the folder appear whole, as a cgroup does."""
    staging = root.with_name(f"{root.name}-staging")
    write_tree(staging, files)
    (root / folder).parent.mkdir(parents=True, exist_ok=True)
    (staging / folder).rename(root / folder)
    shutil.rmtree(staging)
