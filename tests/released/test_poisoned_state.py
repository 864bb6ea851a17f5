"""Of a state that the release saved with unusable figures, only those are set aside."""

from tests.released import poisoned
from tests.released.inputs import GIB, T
from tests.released.poisoned import POISONS, SOUND


def test_each_job_goes_on_with_its_sound_figures():
    usages = {
        each["job_id"]: (each["nodes"], each["node_cores"], each["node_cpu_seconds"])
        for each in poisoned.resumed().usages
        if each["cycle"] == T + 60
    }
    both = ["a", "b"]
    assert usages == {
        SOUND: (both, [4, 4], [90, 90]),
        "nan_start": (["a"], [4], [90]),
        "nan_time": (both, [4, 4], [90, None]),
        "infinite_cpu": (both, [4, 4], [90, None]),
        "huge_memory": (both, [4, 4], [90, 90]),
        "negative_cores": (both, [4, None], [90, 90]),
        "huge_task": (both, [4, None], [90, None]),
    }


def test_each_unusable_state_is_reported_once_and_kept_as_a_dead_letter():
    bus = poisoned.resumed()
    # The release saved an infinite counter as null, which is a sound state with a gap.
    expected = sorted(POISONS.keys() - {"infinite_cpu"})
    assert {each["kind"] for each in bus.findings} == {"state_set_aside"}
    assert sorted(each["job_id"] for each in bus.findings) == expected
    kept = [each["value"] for each in bus.dead_letters if each["topic"] == "jobtide.internal.jobs"]
    assert [sum(job.encode() in value for value in kept) for job in expected] == [1] * len(expected)


def test_each_jobs_record_is_whole():
    records = [
        (each["job_id"], each["cores"], each["cpu_seconds"], each["memory_used_bytes"])
        for each in poisoned.resumed().finished
    ]
    assert sorted(records) == [(job, 8, 340, 4 * GIB) for job in sorted((SOUND, *POISONS))]
