from jobtide.sources.condor.interface import Answer
from jobtide.tools.report.period import Period
from jobtide.tools.report.sources import PoolJobs
from tests.support.ads import NOW, POOL, settings


def test_a_pool_that_lists_no_schedd_does_not_give_a_report_that_looks_complete():
    class WithoutSchedds:
        def find_schedds(self):
            return [Answer("schedd_list", POOL.label, POOL)], []

    source = PoolJobs("the pool", WithoutSchedds(), settings())
    assert list(source.jobs(Period(NOW - 3600, NOW))) == []
    assert source.missing == ["The collector lists no schedd, so no history could be read."]
