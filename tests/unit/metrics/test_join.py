import pytest

from jobtide.runtime.settings import Pool
from tests.support.ads import (
    NOW,
    POOL,
    Cluster,
    P,
    collected,
    free_slot,
    job,
    job_id,
    slot,
    verdict,
)


def test_restarted_job_is_measured_over_its_current_run():
    values, _ = verdict([slot()], [job(cpu=900, age=1000, JobStartDate=NOW - 10_000)])
    assert values["metrics.efficiency"] == 90


def test_cpu_is_set_against_the_age_at_which_it_was_sampled():
    values, _ = verdict([slot()], [job(cpu=59, age=1500, StatsLifetimeStarter=590)])
    assert (values["metrics.efficiency"], values["metrics.wallclocktime"]) == (10, 590)


def test_overuse_neither_inflates_nor_zeroes_its_group():
    values, findings = verdict([slot(1), slot(2)], [job(1, cpu=5000), job(2, cpu=90)])
    assert values["owner.ana.efficiency"] == 90
    assert (values["owner.ana.cores"], values["owner.ana.measuredcores"]) == (2, 1)
    assert (findings, values["join.overuse"]) == (["overuse"], 1)


@pytest.mark.parametrize(("cpu", "limit", "overuse"), [(110, 110, 0), (111, 110, 1), (150, 200, 0)])
def test_the_limit_of_overuse_is_a_setting(cpu, limit, overuse):
    values, _ = verdict([slot()], [job(cpu=cpu)], processor={"max_efficiency_percent": limit})
    assert values["join.overuse"] == overuse


@pytest.mark.parametrize(
    "attributes",
    [
        *({"JobCurrentStartDate": at, "JobStartDate": at} for at in (-1, 0, None, NOW, NOW + 99)),
        {"JobCurrentStartDate": NOW, "StatsLifetimeStarter": 3, "RemoteUserCpu": 1},
        {"RemoteUserCpu": None, "RemoteSysCpu": None},
        {"RemoteUserCpu": 0},
        {"RemoteUserCpu": -5},
        {"RemoteUserCpu": "lots", "RemoteSysCpu": 3},
        {"StatsLifetimeStarter": 106},
        {"StatsLifetimeStarter": 0},
    ],
)
def test_a_job_without_a_usable_sample_has_cores_and_no_efficiency(attributes):
    values, _ = verdict([slot(Cpus=4)], [job(**attributes)])
    metrics = {path: value for path, value in values.items() if path.startswith("metrics.")}
    assert metrics == {"metrics.cores": 4, "metrics.measuredcores": 0}


def test_an_idle_job_with_a_sample_is_measured_as_zero():
    values, _ = verdict([slot()], [job(cpu=0, StatsLifetimeStarter=105)])
    assert values["metrics.efficiency"] == 0


@pytest.mark.parametrize("cpus", [64, "64", 64.0, "/Expr(8 * 8)/"])
def test_cores_are_the_slots(cpus):
    values, findings = verdict([slot(Cpus=cpus)], [job(RequestCpus=1, MachineAttrCpus0=1)])
    assert (values["metrics.cores"], values["cpus.Busy"], findings) == (64, 64, [])


@pytest.mark.parametrize("cpus", [None, "many", -2, [4], 1e300, "/Expr(TotalCpus)/"])
def test_unreadable_cores_count_as_one_with_a_finding(cpus):
    values, findings = verdict([slot(Cpus=cpus)], [job()])
    assert (values["metrics.cores"], findings) == (1, ["odd_ad"])


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ({"Activity": "Suspended"}, ("Busy", "Busy")),
        ({"Activity": "Retiring"}, ("Retiring", "Busy")),
        ({"Activity": "Idle"}, ("Idle", "Idle")),
        ({"Activity": "Killing"}, ("Unknown", "Unknown")),
        ({"State": "Preempting"}, ("Retiring", "Busy")),
        ({"State": "Drained"}, ("Drained", "Drained")),
        ({"State": "Backfill"}, ("Backfill", "Backfill")),
        ({"State": None}, ("Idle", "Idle")),
        ({"State": 7}, ("Unknown", "Unknown")),
        ({"SlotIsHealthy": False}, ("NotHealthy", "Idle")),
    ],
)
def test_states(attributes, states):
    values, _ = verdict([slot(Cpus=2, **attributes)], [])
    counts = {path: n for path, n in values.items() if path.startswith(("slots.", "cpus."))}
    assert len(counts) == 12
    assert {k: n for k, n in counts.items() if n} == {
        f"slots.{states[0]}": 1,
        f"cpus.{states[1]}": 2,
    }


def test_a_spent_partitionable_slot_and_the_first_of_two_ads_of_a_name_are_not_counted():
    spent = [
        free_slot(1, Cpus=0, PartitionableSlot=True),
        free_slot(2, Cpus=0, SlotType="Partitionable"),
    ]
    values, _ = verdict([*spent, slot(3), free_slot(3, Cpus=5)], [])
    assert [values[k] for k in ("slots.Idle", "cpus.Idle", "slots.Busy", "join.slot_only")] == [
        1,
        5,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("of_slot", "of_job", "account"),
    [
        ({"AccountingGroup": "g.x.ana@example.org"}, {"AcctGroup": "g.y"}, "g_y"),
        ({"AccountingGroup": "g.x.ana@example.org"}, {"AccountingGroup": "h.ana"}, "g_x"),
        ({"RemoteOwner": "a.b@example.org"}, {"AccountingGroup": "g.a.b"}, "g"),
        ({}, {"AccountingGroup": "g.x.someone"}, "g_x"),
        ({}, {"AccountingGroup": "solo"}, "solo"),
    ],
)
def test_slot_and_job_series_share_their_account(of_slot, of_job, account):
    values, _ = verdict([slot(**of_slot)], [job(**of_job)])
    assert values[f"account.{account}.Cores"] == values[f"account.{account}.cores"] == 1


@pytest.mark.parametrize(
    ("queue", "account"),
    [("MCORE-gk1", "prod"), ("NEW.Q-gk", "group_UNKNOWN-APF-QUEUE-NEW_Q"), (None, "group_NONE")],
)
def test_only_job_series_fall_back_on_the_queue(queue, account):
    values, _ = verdict(
        [slot()], [job(Match_APF_Queue=queue)], accounts={"queues": {"MCORE": "prod"}}
    )
    assert values[f"account.{account}.cores"] == 1
    assert f"account.{account}.Cores" not in values


def test_of_two_slots_that_name_a_job_its_remote_host_is_joined():
    slots = [slot(1, Cpus=2), slot(2, Cpus=8, GlobalJobId=job_id(1))]
    values, findings = verdict(slots, [job(1, RemoteHost=slots[1]["Name"])])
    assert (values["metrics.cores"], values["cpus.Busy"], findings) == (8, 10, ["duplicate_slot"])


def test_a_parallel_job_holds_all_its_slots():
    slots = [slot(1, Cpus=2), slot(2, Cpus=8, GlobalJobId=job_id(1))]
    values, findings = verdict(slots, [job(1, JobUniverse=11)])
    assert (values["metrics.cores"], values["join.matched"], findings) == (10, 1, [])


def test_join_counts():
    slots = [slot(1), slot(2), slot(3), slot(4, "gone.example.org")]
    jobs = [
        job(1, JobStatus=7),
        job(2, JobStatus=6),
        job(3, JobStatus=5),
        job(5),
        job(6, JobUniverse=7),
    ]
    values, findings = verdict(slots, jobs)
    counts = [
        values[f"join.{n}"] for n in ("matched", "slot_only", "unknown", "job_only", "coverage")
    ]
    assert (counts, findings) == ([2, 1, 1, 1, 50], ["job_only", "slot_only"])


def test_a_flocked_job_counts_in_the_pool_of_its_slot():
    far = Pool(collector="far.example.org", site="far")
    cluster = Cluster({POOL: [], far: [slot(Cpus=4)]}, [job(RemotePool="far.example.org")])
    values, findings = collected(cluster)
    assert values["collect.condor.far.far_example_org.metrics.cores"] == 4
    assert (f"{P}.metrics.cores" in values, findings) == (False, [])

    cluster.down = ["far.example.org"]
    values, findings = collected(cluster)
    assert not [path for path in values if path.startswith("collect.condor.far")]
    assert (values[f"{P}.join.job_only"], findings) == (0, [])


def test_names_that_come_out_equal_are_added():
    values, _ = verdict(
        [slot(1), slot(2)], [job(1, AcctGroup="a.b"), job(2, cpu=10, AcctGroup="a b")]
    )
    assert (values["account.a_b.cores"], values["account.a_b.efficiency"]) == (2, 50)


def test_groups_can_be_switched_off():
    values, _ = verdict([slot()], [job()], metrics={"groups": ["host"]})
    assert {path.split(".")[0] for path in values} >= {"host", "metrics"}
    assert not [path for path in values if {"owner", "account"} & set(path.split("."))]


def test_past_the_limit_the_smallest_groups_become_other():
    slots = [slot(n, Cpus=n) for n in range(1, 6)]
    jobs = [job(n, RemoteHost=f"slot1@wn{n}") for n in range(1, 6)]
    values, _ = verdict(slots, jobs, metrics={"max_series": 12})
    hosts = {k: v for k, v in values.items() if k.startswith("host.") and k.endswith(".cores")}
    assert hosts == {"host.wn5.cores": 5, "host.wn4.cores": 4, "host._other.cores": 6}


def test_legacy_rules_keep_the_old_faults():
    slots = [slot(1, Cpus=8, COLLECTOR_HOST_STRING="cm.example.org"), free_slot(2, State="Drained")]
    values, _ = verdict(slots, [job(cpu=900, age=1000, JobStartDate=NOW - 10_000)], legacy=True)
    assert (values["metrics.efficiency"], values["metrics.cores"], values["slots.Unknown"]) == (
        9,
        1,
        1,
    )
    assert not {"slots.Idle", "join.matched", "metrics.measuredcores"} & values.keys()


@pytest.mark.parametrize("attributes", [{"JobStartDate": None}, {"JobStartDate": NOW}])
def test_where_the_old_script_divides_by_zero_the_job_just_counts(attributes):
    slots = [slot(COLLECTOR_HOST_STRING="cm.example.org")]
    values, _ = verdict(slots, [job(**attributes)], legacy=True)
    assert [values[f"metrics.{n}"] for n in ("cores", "cputime", "efficiency")] == [1, 90, 0]


def test_a_present_use_that_no_node_can_give_is_a_finding_and_spoils_no_sum():
    slots = [slot(1, CPUsUsage=1e9), slot(2, CPUsUsage=0.5), slot(3, CPUsUsage=12.0)]
    values, findings = verdict(slots, [job(n, age=1000) for n in (1, 2, 3)])
    assert (values["now.metrics.cores_used"], values["now.metrics.cores_held"]) == (12.5, 2)
    assert findings == ["overuse"]
