"""The made-up pool's finished jobs."""

from collections.abc import Iterator
from math import sin, tau
from statistics import NormalDist

from jobtide.sources.simulator.pool import SCHEDDS, Attributes
from jobtide.sources.simulator.workload import HABITS, MIB_PER_CORE, chance

_SECONDS_APART = 120
_SITES = ("North", "North", "North", "Harbour", "Harbour", "Cloud-EU")
# For each habit: the hours that it asks for, and the share of them that a job needs.
_REQUESTS = ((8, 24), (2, 6), (1, 4, 12), (48,), (4, 12), (24, 72))
_NEEDS = (0.7, 0.5, 0.08, 0.02, 0.85, 0.3)


def history_ads(schedd: str, now: int, oldest: int) -> Iterator[Attributes]:
    """Newest first."""
    for number in range(now // _SECONDS_APART, oldest // _SECONDS_APART, -1):
        is_busy = chance("busy", number) < 0.7 + 0.3 * sin(tau * number * _SECONDS_APART / 86400)
        if is_busy and SCHEDDS[number % len(SCHEDDS)] == schedd:
            yield finished_ad(schedd, number, number * _SECONDS_APART)


def finished_ad(schedd: str, number: int, end: int) -> Attributes:
    kind = int(len(HABITS) * chance("habit", number))
    habit, requests = HABITS[kind], _REQUESTS[kind]
    request = 3600 * requests[number // 2 % len(requests)]
    spread = 1.5 ** NormalDist().inv_cdf(0.0001 + 0.9998 * chance("runtime", number))
    runtime = int(min(request * _NEEDS[kind] * spread, request))
    fate = chance("fate", number)
    is_removed, runs = fate < 0.05, 2 if fate > 0.93 else 1
    wall = runtime + (runs - 1) * runtime // 2
    memory = habit.cores * MIB_PER_CORE
    return {
        "MyType": "Job",
        "GlobalJobId": f"{schedd}#{number}.0#{end - wall - 60}",
        "JobStatus": 3 if is_removed else 4,
        **({} if is_removed else {"ExitCode": int(fate < 0.12)}),
        "Owner": habit.owner,
        "User": f"{habit.owner}@example.org",
        "AcctGroup": habit.account,
        "JobStartDate": end - wall,
        "EnteredCurrentStatus": end,
        "NumJobStarts": runs,
        "CpusProvisioned": habit.cores,
        "RemoteWallClockTime": wall,
        "LastRemoteWallClockTime": runtime,
        "CommittedTime": 0 if is_removed else runtime,
        "CumulativeRemoteUserCpu": int(wall * habit.cores * habit.efficiency),
        "RequestWalltime": request,
        "RequestMemory": memory,
        "ResidentSetSize_RAW": int(1024 * memory * habit.memory_share),
        "MachineAttrCloudSite0": _SITES[int(len(_SITES) * chance("site", number))],
    }
