"""The queue and share series of pools with flocking, factories, groups and several negotiators."""

import pytest

from jobtide.tools.collect import poll_of
from tests.support import graphite_values, jobtide
from tests.support.ads import NOW, Cluster, P, free_slot, job, settings, slot, verdict, write_pool

AP1 = "ap1.example.org"


def group(name, used, negotiator="cm", **attributes):
    ad = {"MyType": "Accounting", "Name": name, "IsAccountingGroup": True}
    return ad | {"WeightedResourcesUsed": used, "NegotiatorName": negotiator, **attributes}


def beneath(values, prefix):
    return {path.removeprefix(prefix): n for path, n in values.items() if path.startswith(prefix)}


def test_a_groups_use_includes_its_subgroups_of_any_depth_and_case():
    used = {"<none>": 1, "Phys": 0, "phys.CMS": 2, "PHYS.cms.higgs": 4, "physics": 8}
    values, _ = verdict([group(*each) for each in used.items()], [])
    assert beneath(values, "priority.group.") == {
        "none.used": 15,
        "Phys.used": 6,
        "phys_CMS.used": 6,
        "PHYS_cms_higgs.used": 4,
        "physics.used": 8,
    }


@pytest.mark.parametrize("order", [1, -1])
def test_each_negotiator_keeps_its_own_accounts_and_one_that_is_gone_has_none(order):
    ads = [group("g", 1, "cpu"), group("g", 2, "gpu"), group("g.sub", 4, "gpu"), group("g", 9, "a")]
    ads += [{"MyType": "Negotiator", "Name": name} for name in ("cpu", "gpu")]
    values, _ = verdict(ads[::order], [])
    assert beneath(values, "priority.group.") == {"g.used": 1, "g@gpu.used": 6, "g_sub.used": 4}


def test_a_user_whom_the_last_negotiation_cycle_left_out_has_no_share():
    def user(name, updated):
        return group(name, 1, IsAccountingGroup=False, Priority=500, LastUpdate=updated)

    values, _ = verdict(
        [group("<none>", 1, LastUpdate=NOW), user("a", NOW), user("b", NOW - 60)], []
    )
    assert beneath(values, "priority.user.") == {"a.used": 1, "a.effective": 500}


def queue_in_files(folder, tag, collector_host="cm-a.example.org", **schedd):
    counts = {"IdleJobs": 5, "HeldJobs": 1, "RunningJobs": 2, "LastHeardFrom": NOW}
    ads = [
        slot(COLLECTOR_HOST_STRING="cm.example.org"),
        {"MyType": "Scheduler", "Name": AP1, "CollectorHost": collector_host, "TotalIdleJobs": 5}
        | schedd,
        {"MyType": "Submitter", "Name": "ana", "ScheddName": AP1, "SubmitterTag": tag, **counts},
    ]
    output = jobtide("collect", *write_pool(folder, ads, [job(), job(2, JobStatus=1)])).stdout
    return beneath(graphite_values(output), f"{P}.queue.")


@pytest.mark.parametrize(
    ("schedd", "expected"),
    [
        ({"TotalFlockedJobs": 2, "LastHeardFrom": NOW}, {"submitter.ana.running": 2}),
        ({"TotalFlockedJobs": 0, "LastHeardFrom": NOW + 300}, {"submitter.ana.running": 0}),
        ({"TotalFlockedJobs": 7, "LastHeardFrom": NOW + 300}, {}),
    ],
)
def test_of_a_flocking_queue_only_the_jobs_that_still_run_here_count(tmp_path, schedd, expected):
    assert queue_in_files(tmp_path, "cm.example.org", **schedd) == expected


@pytest.mark.parametrize(
    ("tag", "host"), [("", "inside.example.org"), ("CM:9618", "cm.example.org")]
)
def test_a_pools_own_queue_counts_however_it_spells_or_flocks_to_the_pool(tmp_path, tag, host):
    values = queue_in_files(tmp_path, tag, host)
    names = ("submitter.ana.idle", "schedd.ap1_example_org.idle", "total.idle")
    assert [values[name] for name in names] == [5, 5, 1]


def factory_job(number, cluster, **attributes):
    factory = {"ClusterId": cluster, "JobMaterializeNextProcId": 2, "TotalSubmitProcs": 12}
    return job(number, JobStatus=1, **factory | attributes)


@pytest.mark.parametrize(
    ("pause", "expected"), [(None, [20, 0]), (1, [10, 10]), (-1, [10, 10]), (3, [10, 0])]
)
def test_a_factory_counts_once_and_a_removed_one_not_at_all(pause, expected):
    jobs = [factory_job(1, 7), factory_job(2, 7), factory_job(3, 8, JobMaterializePaused=pause)]
    values, findings = verdict([], [*jobs, factory_job(4, 7, GlobalJobId=None)])
    assert [values[f"queue.total.unmaterialized{end}"] for end in ("", "_held")] == expected
    assert (values["queue.total.idle"], findings) == (3, [])


def test_an_owners_unmaterialized_jobs_end_with_one_zero():
    cluster = Cluster([], [factory_job(1, 7)])
    poll = poll_of("job-poller", cluster, settings(queue={"every_cycles": 1}))
    seen = []
    for _ in range(3):
        ((_, events),) = poll(NOW, "id")
        seen += [e.values.get("unmaterialized") for e in events if e.kind == "queue.owner"]
        cluster.jobs = [job(JobStatus=1)]
    assert seen == [10, 0, None]


def test_removed_and_completed_jobs_that_stay_in_the_queue_count_in_no_state():
    values, _ = verdict([], [job(1, JobStatus=3), job(2, JobStatus=4)])
    assert not any(beneath(values, "queue.").values())


def test_a_backfill_slot_strands_no_cpus():
    full = {"PartitionableSlot": True, "Memory": 0}
    slots = [free_slot(1, Cpus=3, **full), free_slot(2, Cpus=8, BackfillSlot=True, **full)]
    values, _ = verdict(slots, [])
    assert (values["stranded.cpus"], values["stranded.machines"]) == (3, 1)
