"""Turning squeue's answer into events, beside the HTCondor job poller with a schedd's answer."""

import json

import classad2

from jobtide.bus.encoded_polls import encode_answer
from jobtide.producers.job_poller.poller import ALL_JOBS, JobPoller
from jobtide.producers.slurm_poller.poller import SlurmPoller
from jobtide.sources.condor import bindings
from jobtide.sources.condor.ads import AdReader, unpack
from jobtide.sources.condor.files import FileSource
from jobtide.sources.condor.interface import Answer
from jobtide.sources.simulator.pool import SCHEDDS, queue_ads
from jobtide.sources.slurm import squeue
from jobtide.sources.slurm.interface import Reply
from jobtide.sources.slurm.tables import new_separator
from tests.benchmarks import cpu_seconds, finish, report
from tests.benchmarks.load import machines_for
from tests.servers import scratch
from tests.support.ads import NOW, POOL
from tests.support.controller import FakeSlurm

JOBS = 100_000
ROUNDS = 3


def squeue_row(number):
    """A running job, which costs the most since it becomes an event. Every third is an array's."""
    cpus, user, is_task = 1 << number % 5, number % 200, number % 3 == 0
    return {
        "JobID": 5_000_000 + number,
        "ArrayJobID": 5_000_000 + number - (number % 999 if is_task else 0),
        "ArrayTaskID": number % 999 if is_task else "N/A",
        "State": "RUNNING",
        "Reason": "None",
        "PriorityLong": 1000 + number,
        "RestartCnt": 0,
        "exit_code": "0:0",
        "SubmitTime": NOW - 90_000 - number,
        "StartTime": NOW - number % 86_400,
        "EndTime": NOW + number,
        "TimeUsed": f"{number // 3600 % 24}:{number // 60 % 60:02}:{number % 60:02}",
        "TimeLimit": f"{1 + user % 7}-00:00:00",
        "tres-alloc": f"cpu={cpus},mem={cpus * (1000 + user)}M,node=1,billing={cpus}",
        "NumTasks": cpus,
        "NodeList": f"node{number % 5000:04}",
        "UserName": f"user{user}",
        "Account": f"account{user % 20}",
        "Partition": f"partition{number % 4}",
        "QOS": "normal",
        "Name": f"analysis-{number}",
    }


class SqueueText(FakeSlurm):
    """A controller whose jobs are read from squeue's output."""

    def __init__(self):
        super().__init__()
        self._separator = new_separator()
        self._output = "".join(
            "".join(f"{row.get(field, 'N/A')}{self._separator}" for field in squeue.FIELDS) + "\n"
            for row in map(squeue_row, range(JOBS))
        ).encode()

    def jobs(self):
        return Reply(squeue.queued_jobs(self._output.decode(), self._separator))


class ScheddAnswer:
    """An AdSource that converts the bindings' ClassAds as a poll's child and parent do."""

    def __init__(self, ads):
        self._ads = [classad2.ClassAd(ad) for ad in ads]

    def ask_schedds(self, query, cycle):
        batches = bindings._packed(self._ads, AdReader(query.ad_class))
        ads = [ad for batch in batches for ad in unpack(batch, query.ad_class)]
        yield Answer("schedd", SCHEDDS[0], POOL, ads)


def running_ads():
    """With only the attributes that the job poller asks for."""
    wanted = {*AdReader(ALL_JOBS.ad_class).projection, "ServerTime"}
    machines = machines_for(2 * JOBS)
    ads = (ad for name in SCHEDDS for ad in queue_ads(name, machines, NOW) if ad["JobStatus"] == 2)
    return [{k: ad[k] for k in ad.keys() & wanted} for ad, _ in zip(ads, range(JOBS), strict=False)]


def costs(poll):
    """CPU seconds up to the events, and up to their bytes."""
    answers = []
    made = cpu_seconds(lambda: answers.extend(poll(NOW, "a1f29dfe466e")))
    assert sum(hasattr(event, "job_id") for _, events in answers for event in events) == JOBS
    return made, made + cpu_seconds(lambda: [encode_answer(*each, print) for each in answers])


if __name__ == "__main__":
    with scratch() as folder:
        ads, file = running_ads(), folder / "jobs.json"
        file.write_text("[\n" + ",\n".join(map(json.dumps, ads)) + "\n]\n")
        # Each poll counts the queue, as the Slurm poller's does.
        polls = (
            SlurmPoller(SqueueText(), "site", "hpc").poll,
            JobPoller(ScheddAnswer(ads), queue_every=1).poll,
            lambda *poll: JobPoller(FileSource(POOL, None, file), queue_every=1).poll(*poll),
        )
        del ads
        rounds = [[cost for poll in polls for cost in costs(poll)] for _ in range(ROUNDS)]
    made, encoded, *theirs = map(min, zip(*rounds, strict=True))
    report(f"squeue's text of {JOBS:,} running jobs: CPU up to the events", made, "s")
    report("  against the job poller with a schedd's ClassAds", made / theirs[0], "×", at_most=1.5)
    report("  against it with condor_q's JSON", made / theirs[2], "×", at_most=1.5)
    report("CPU up to the encoded events", encoded, "s")
    report("  against the job poller with ClassAds", encoded / theirs[1], "×", at_most=1.5)
    report("  against it with JSON", encoded / theirs[3], "×", at_most=1.5)
    finish()
