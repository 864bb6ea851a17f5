"""The made-up HTCondor pool's ads."""

from collections.abc import Iterator

from jobtide.simulator.workload import MIB_PER_CORE, Run, run_at

Attributes = dict[str, object]

SCHEDDS = ("ap1.example.org", "ap2.example.org")
SEATS_PER_MACHINE = 8
_CORES_PER_MACHINE = 64


def _runs(machine: int, now: int) -> Iterator[tuple[str, Run]]:
    for place in range(SEATS_PER_MACHINE):
        if run := run_at(machine * SEATS_PER_MACHINE + place, now):
            yield f"slot1_{place + 1}@wn{machine:03}.example.org", run


def schedd_of(run: Run) -> str:
    return SCHEDDS[run.number // 1000 % len(SCHEDDS)]


def job_id(run: Run) -> str:
    return f"{schedd_of(run)}#{run.number}.0#{run.start}"


def rss_kib(run: Run) -> int:
    return int(run.habit.memory_share * run.habit.cores * MIB_PER_CORE * 1024)


def collector_ads(machines: int, now: int) -> Iterator[Attributes]:
    common = {"MyType": "Machine", "COLLECTOR_HOST_STRING": "cm.example.org"}
    for machine in range(machines):
        free = _CORES_PER_MACHINE
        for name, run in _runs(machine, now):
            habit = run.habit
            free -= habit.cores
            yield common | {
                "Name": name,
                "State": "Claimed",
                "Activity": "Busy",
                "SlotType": "Dynamic",
                "Cpus": habit.cores,
                "Memory": habit.cores * MIB_PER_CORE,
                "GPUs": habit.gpus,
                "GlobalJobId": job_id(run),
                "RemoteOwner": f"{habit.owner}@example.org",
                "AccountingGroup": f"{habit.account}.{habit.owner}@example.org",
                "CPUsUsage": round(habit.cores * run.efficiency, 2),
                "ResidentSetSize": rss_kib(run),
                **({"GPUsAverageUsage": round(run.efficiency * 2, 2)} if habit.gpus else {}),
            }
        yield common | {
            "Name": f"slot1@wn{machine:03}.example.org",
            "State": "Unclaimed",
            "Activity": "Idle",
            "SlotType": "Partitionable",
            "Cpus": free,
            "Memory": free * MIB_PER_CORE,
        }


def queue_ads(schedd: str, machines: int, now: int) -> Iterator[Attributes]:
    for machine in range(machines):
        for slot, run in _runs(machine, now):
            if schedd_of(run) != schedd:
                continue
            habit, age = run.habit, now - run.start
            yield {
                "MyType": "Job",
                "GlobalJobId": job_id(run),
                "JobStatus": 2,
                "JobUniverse": 5,
                "Owner": habit.owner,
                "AcctGroup": habit.account,
                "AccountingGroup": f"{habit.account}.{habit.owner}",
                "RemoteHost": slot,
                "MachineAttrCpus0": habit.cores,
                "JobStartDate": run.start,
                "JobCurrentStartDate": run.start,
                "ServerTime": now,
                "StatsLifetimeStarter": age,
                "RemoteUserCpu": float(int(age * habit.cores * run.efficiency)),
                "RemoteSysCpu": 0.0,
                "ResidentSetSize": rss_kib(run),
            }
