import os
import resource
import time
from functools import partial

from jobtide.sources.condor.deadlines import call_each

HANG = partial(time.sleep, 600)


def test_a_call_that_hangs_fails_or_dies_spares_the_others():
    calls = {
        "hangs": HANG,
        "fails": partial(int, "x"),
        "dies": partial(os._exit, 3),
        "works": partial(int, "7"),
    }
    outcomes = dict(call_each(calls.items(), parallel=2, timeout=4, budget=60))
    assert list(outcomes)[-1] == "hangs"
    assert outcomes["works"].result == 7
    assert outcomes["hangs"].error == "no answer within 4 s"
    assert "invalid literal" in outcomes["fails"].error
    assert "died with status 3" in outcomes["dies"].error


def test_calls_beyond_the_budget_are_not_made():
    outcomes = dict(call_each(enumerate([HANG] * 3), parallel=1, timeout=600, budget=0.5))
    assert "no answer within" in outcomes[0].error
    assert outcomes[1].error == outcomes[2].error == "not asked: the poll ran out of time"


def test_a_process_that_cannot_be_started_fails_only_its_call():
    def ask():
        return dict(call_each([("one", partial(int, "7"))], 1, timeout=20, budget=60))["one"]

    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, before[1]))
    try:
        refused = ask()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert "cannot start a process: [Errno 24] Too many open files" in refused.error
    assert ask().result == 7
