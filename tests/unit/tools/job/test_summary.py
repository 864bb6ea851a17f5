import json

import pytest
from msgspec.structs import replace

from jobtide.cli.sources import poll_of
from jobtide.consumers.prometheus_exporter.exporter import Exporter, labelled
from jobtide.events import Finding, FinishedJob, JobEfficiency, StepStats
from jobtide.processors.processor.idle import IdleWatch
from jobtide.sources.simulator.source import SimulatedSource
from jobtide.tools.job.output import summary_as_json, summary_as_text
from jobtide.tools.job.summary import JobEvents, summarise_job
from tests.support import graphite_values, jobtide
from tests.support.ads import (
    NOW,
    Cluster,
    P,
    collected,
    free_slot,
    job,
    settings,
    slot,
    verdict,
    write_pool,
)

GIB = 1 << 30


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


def test_waiting_jobs_are_asked_for_at_the_slower_pace_and_a_queue_that_empties_gets_zeros():
    cluster = Cluster([], [job(JobStatus=1)])
    poll = poll_of("job-poller", cluster, settings(queue={"every_cycles": 2}))
    idle = []
    for _ in range(5):
        ((_, events),) = poll(NOW, "id")
        idle.append([each.values["idle"] for each in events if each.kind == "queue.owner"])
        cluster.jobs = []
    assert idle == [[1], [1], [0], [0], []]


def test_a_schedd_that_misses_its_turn_is_back_in_the_totals_as_soon_as_it_answers():
    cluster = Cluster([], [job(JobStatus=1)])
    poll = poll_of("job-poller", cluster, settings(queue={"every_cycles": 2}))
    has_totals = []
    for is_down in (False, False, True, False, True, False):
        cluster.down = ["ap1.example.org"] * is_down
        ((_, events),) = poll(NOW, "id")
        has_totals.append(bool(events))
    assert has_totals == [True, True, False, True, False, False]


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


def seen(minute, used, cores=2, **fields):
    common = {
        "scheduler": "htcondor",
        "site": "s",
        "pool": "p",
        "job_id": "j",
        "owner": "ana",
        "host": "wn1",
    }
    measured = {
        "start_epoch": NOW,
        "cpu_seconds": 60.0 * minute * used,
        "window_seconds": 60.0 * minute,
    }
    return JobEfficiency(
        cycle=NOW + 60 * minute, cores=cores, used_cores=used, **common | measured | fields
    )


def idle_findings(events, is_resumed=False):
    watch = IdleWatch(120, is_resumed)
    return [
        (f.kind, (f.cycle - NOW) // 60)
        for each in events
        for f in watch.findings(each.cycle, [each])
    ]


def test_an_idle_job_is_a_finding_once_a_run():
    uses = [0.1, 0.1, 2, 0.1, 0.1, 0.1, 0.1, 2, 0.1, 0.1, 0.1]
    events = [seen(minute, used) for minute, used in enumerate(uses, 1)]
    second_run = [
        seen(minute, 2, start_epoch=NOW + 1, gpus=1, used_gpus=0.0) for minute in (20, 21, 22)
    ]
    assert idle_findings(events + second_run) == [("idle_cores", 6), ("idle_gpu", 22)]
    assert idle_findings(events[3:], is_resumed=True) == []


def summary(events, finished=None, findings=()):
    return summarise_job(JobEvents(events, finished, [], findings), NOW + 600, 60)


@pytest.mark.parametrize(
    ("cores", "uses", "advised"),
    [
        (2, [1.02] * 10, 1),
        (8, [2.5] * 10, 3),
        (2, [1.9] * 10, None),
        (1, [0.1] * 10, None),
        (8, [1] * 7 + [8] * 3, None),
    ],
)
def test_advice_on_cores(cores, uses, advised):
    advice = summary(
        [seen(minute, used, cores) for minute, used in enumerate(uses, 1)][::-1]
    ).advice
    assert (advice and advice.cores) == advised


def test_advice_on_memory():
    event = seen(1, 2, memory_held_bytes=16 * GIB, memory_used_bytes=GIB)
    assert summary([event]).advice.memory_mib == 1280
    assert summary([replace(event, memory_used_bytes=12 * GIB)]).advice is None
    assert (
        summary([event], findings=[Finding(kind="oom_kill", detail="")]).advice.memory_mib
        == 24 << 10
    )


def test_the_json_inlines_the_worst_step_and_omits_what_needs_no_advice():
    step = StepStats(
        scheduler="slurm",
        cluster="hpc",
        job_id="7",
        step="0",
        job_start_epoch=NOW,
        start_epoch=NOW,
        epoch=NOW + 60,
        nodes=1,
        tasks=1,
        cores=2,
        cpu_seconds=20,
    )
    events = JobEvents([seen(1, 1)], None, [step], [])
    document = json.loads(summary_as_json(summarise_job(events, NOW + 60, 60)))
    assert list(document["worst_step"]) == [*StepStats.__struct_fields__, "idle_core_seconds"]
    assert document["worst_step"]["idle_core_seconds"] == 100
    assert list(document["advice"]) == ["text", "cores"]


def test_the_text_shows_runs_gaps_and_the_end():
    events = [
        seen(1, 2),
        replace(seen(2, 0), used_cores=None, cpu_seconds=None),
        seen(3, 0),
        seen(9, 1, start_epoch=NOW + 1),
    ]
    done = FinishedJob(
        scheduler="htcondor",
        site="s",
        pool="p",
        job_id="j",
        status="completed",
        failed=True,
        exit_code=3,
        end_epoch=NOW + 590,
    )
    text = summary_as_text(summary(events, done))
    assert all(words in text for words in ("ana, failed", "|█ ▁| 0 to 2", "Run 2", "exit code 3"))


def test_every_series_has_a_name_and_labels_of_its_own_and_stale_ones_are_gone():
    values, _ = collected(SimulatedSource())
    found = [labelled(path.removeprefix("collect.")) for path in values]
    assert len({(name, *labels.items()) for name, labels in found}) == len(values)
    exporter = Exporter("collect", 60)
    exporter.show(NOW, values)
    page = exporter.page(NOW + 180).decode()
    labels = 'owner="reco",pool="cm_example_org",scheduler="condor",site="demo"'
    assert f"jobtide_queue_owner_held{{{labels}}} 2.0" in page
    assert exporter.page(NOW + 200).decode().splitlines()[1:] == [
        f"jobtide_last_cycle_timestamp_seconds {NOW}"
    ]
