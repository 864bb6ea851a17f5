"""The made-up HTCondor pool's ads."""

from collections import Counter
from collections.abc import Iterator

from jobtide.sources.simulator.workload import HABITS, MIB_PER_CORE, Habit, Run, chance, run_at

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
            "Memory": free * MIB_PER_CORE if machine % 12 else 0,
        }


def _waiting(schedd: str, now: int) -> Iterator[tuple[Habit, int, int | None]]:
    """Each waiting job's habit, how long it has waited, and its hold code."""
    for index, habit in enumerate(HABITS):
        count = 3 + int(20 * chance("waiting", schedd, index, now // 600))
        for place in range(count):
            yield habit, now % 600 + 300 * place, (34, 13, 1)[index % 3] if place == 1 else None


def status_ads(machines: int, now: int) -> Iterator[Attributes]:
    runs = [run for machine in range(machines) for _, run in _runs(machine, now)]
    for schedd in SCHEDDS:
        totals: Counter[str] = Counter()
        for habit in HABITS:
            codes = [code for each, _, code in _waiting(schedd, now) if each == habit]
            counts = {
                "IdleJobs": codes.count(None),
                "HeldJobs": len(codes) - codes.count(None),
                "RunningJobs": sum(run.habit == habit and schedd_of(run) == schedd for run in runs),
            }
            totals.update({f"Total{name}": count for name, count in counts.items()})
            name = f"{habit.account}.{habit.owner}@example.org"
            yield {"MyType": "Submitter", "Name": name, "ScheddName": schedd, **counts}
        duty = 0.1 + 0.2 * chance(schedd, now // 60)
        yield {"MyType": "Scheduler", "Name": schedd, "RecentDaemonCoreDutyCycle": duty, **totals}
    for habit in HABITS:
        used = sum(run.habit.cores for run in runs if run.habit == habit)
        name = f"{habit.account}.{habit.owner}@example.org"
        yield {
            "MyType": "Accounting",
            "Name": name,
            "Priority": 500 + 1000 * used,
            "WeightedResourcesUsed": used,
        }
    accounts = sorted({habit.account for habit in HABITS})
    for account in accounts:
        yield {
            "MyType": "Accounting",
            "Name": account,
            "IsAccountingGroup": True,
            "EffectiveQuota": machines * _CORES_PER_MACHINE / len(accounts),
            "WeightedResourcesUsed": sum(
                run.habit.cores for run in runs if run.habit.account == account
            ),
        }
    yield {
        "MyType": "Negotiator",
        "Name": "cm.example.org",
        "RecentDaemonCoreDutyCycle": 0.3,
        "LastNegotiationCycleDuration0": 10 + int(20 * chance("negotiation", now // 60)),
    }


def queue_ads(schedd: str, machines: int, now: int) -> Iterator[Attributes]:
    for number, (habit, waited, hold_code) in enumerate(_waiting(schedd, now)):
        yield {
            "MyType": "Job",
            "GlobalJobId": f"{schedd}#1.{number}#{now - waited}",
            "JobStatus": 5 if hold_code else 1,
            "HoldReasonCode": hold_code,
            "Owner": habit.owner,
            "EnteredCurrentStatus": now - waited,
        }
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
