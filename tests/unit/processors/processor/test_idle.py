from jobtide.processors.processor.idle import IdleWatch
from tests.support.ads import NOW
from tests.support.efficiency import seen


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
