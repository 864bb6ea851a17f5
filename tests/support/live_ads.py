"""A running job's ads with the dates that a real pool gives them, and the join's event for them."""

from jobtide.metrics.join import join
from jobtide.metrics.rules import Rules
from jobtide.tools.collect import observe
from tests.support.ads import NOW, Cluster, job, settings, slot


def dated_slot(age, published, number=1, skew=0, changed=0, **attributes):
    """The slot of a run that is `age` seconds old, as its ad was made `published` seconds into it.

    Its activity last changed at `changed`, and its node's clock is `skew` seconds ahead.
    """
    start = NOW - age + skew
    dates = {
        "JobStart": start,
        "EnteredCurrentActivity": start + changed,
        "MyCurrentTime": start + published,
    }
    return slot(number, **{"Memory": 4096} | dates | attributes)


def dated_job(age, cpu=0, window=None, **attributes):
    dates = {
        "JobCurrentStartExecutingDate": NOW - age,
        "ShadowBday": NOW - age,
        "StatsLifetimeStarter": window,
        "RemoteWallClockTime": 0,
    }
    return job(cpu=cpu, age=age, **dates | attributes)


def restarted_job(age, earlier, cpu=0, window=None, **attributes):
    """A job whose first run lasted `earlier` seconds, and which then waited for an hour."""
    first_run = {"JobStartDate": NOW - age - 3600 - earlier, "RemoteWallClockTime": earlier}
    return dated_job(age, cpu, window, **first_run | attributes)


def efficiency_event(slots, job_ad, usage=None):
    observed = observe(Cluster(slots, [job_ad]), NOW, settings())
    if usage:
        observed.add(*usage)
    (event,) = join(observed, Rules(settings())).efficiencies
    return event
