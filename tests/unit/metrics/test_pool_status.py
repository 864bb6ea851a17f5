from tests.support import graphite_values, jobtide
from tests.support.ads import NOW, Cluster, P, collected, free_slot, job, slot, verdict, write_pool


def test_waiting_jobs_add_up_over_schedds():
    def waiting(number, schedd, status, seconds, **attributes):
        return job(
            number, schedd, JobStatus=status, EnteredCurrentStatus=NOW - seconds, **attributes
        )

    jobs = [
        job(1, "a"),
        waiting(2, "a", 1, 100),
        waiting(3, "b", 1, 500),
        waiting(4, "b", 5, 7, HoldReasonCode=34),
    ]
    values, _ = collected(Cluster([], jobs, schedds="ab"))
    of_ana = {
        path.rpartition(".")[2]: n for path, n in values.items() if ".queue.owner.ana." in path
    }
    assert of_ana == {
        "idle": 2,
        "held": 1,
        "running": 1,
        "mean_idle_seconds": 300,
        "longest_idle_seconds": 500,
        "mean_held_seconds": 7,
        "longest_held_seconds": 7,
    }
    assert (values[f"{P}.queue.hold_code.34.jobs"], values[f"{P}.queue.schedd.b.idle"]) == (1, 1)


def test_collect_takes_the_collectors_other_ads_from_a_file(tmp_path):
    others = [
        {
            "MyType": "Scheduler",
            "Name": "ap1.example.org",
            "TotalIdleJobs": 9,
            "RecentDaemonCoreDutyCycle": 0.25,
        },
        {"MyType": "Accounting", "Name": "g", "IsAccountingGroup": True, "EffectiveQuota": 6},
    ]
    values = graphite_values(
        jobtide("collect", *write_pool(tmp_path, [slot(), *others], [job()])).stdout
    )
    names = (
        "queue.schedd.ap1_example_org.idle",
        "daemon.schedd.ap1_example_org.duty_percent",
        "priority.group.g.quota",
    )
    assert [values[f"{P}.{name}"] for name in names] == [9, 25, 6]
    assert f"{P}.priority.group.g.used" not in values


def test_cpus_are_stranded_on_machines_without_memory():
    slots = [
        free_slot(n, PartitionableSlot=True, Cpus=n, Memory=mib) for n, mib in ((3, 0), (5, 4096))
    ]
    values, _ = verdict(slots, [])
    assert (values["stranded.cpus"], values["stranded.machines"]) == (3, 1)
