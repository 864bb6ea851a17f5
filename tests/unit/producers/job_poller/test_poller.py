import pytest

from jobtide.events import Job
from jobtide.producers.job_poller.poller import JobPoller
from jobtide.tools.collect import poll_of
from tests.support.ads import NOW, Cluster, job, settings


def memory_in_polls(poller, count):
    polls = (poller.poll(NOW, "poll") for _ in range(count))
    return [e.rss_bytes for poll in polls for _, events in poll for e in events if type(e) is Job]


@pytest.mark.parametrize("queue_every", [0, 1, 5])
@pytest.mark.parametrize(
    "memory", [{"ResidentSetSize": 7}, {"ResidentSetSize": 10, "ResidentSetSize_RAW": 7}]
)
def test_memory_is_in_every_poll_whether_or_not_the_schedd_rounds_it(memory, queue_every):
    poller = JobPoller(Cluster(jobs=[job(**memory)]), queue_every)
    assert memory_in_polls(poller, 7) == [7 << 10] * 7


def test_the_first_sample_on_a_schedd_that_does_not_round_lacks_its_memory_for_one_poll():
    cluster = Cluster(jobs=[job()])
    poller = JobPoller(cluster, queue_every=0)
    assert memory_in_polls(poller, 2) == [None, None]
    cluster.jobs = [job(StatsLifetimeStarter=8, ResidentSetSize=7)]
    assert memory_in_polls(poller, 3) == [None, 7 << 10, 7 << 10]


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
