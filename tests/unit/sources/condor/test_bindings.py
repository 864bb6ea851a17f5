"""From the bindings' ClassAds to records, without a daemon."""

import pytest

from jobtide.producers.job_poller.ads import JobAd
from jobtide.sources.condor.ads import AdReader, unpack


@pytest.mark.parametrize(
    ("source", "cpu_seconds", "unreadable"),
    [
        ("RemoteUserCpu = 2.5", 2.5, ()),
        ("REMOTEUSERCPU = 3", 3, ()),
        ("RemoteUserCpu = max({Other, 1}); Other = 4", 4, ()),
        ("RemoteUserCpu = undefined", None, ()),
        ('RemoteUserCpu = "5"', 5, ()),
        ('RemoteUserCpu = real("INF")', None, ("RemoteUserCpu",)),
        ("RemoteUserCpu = {1}", None, ("RemoteUserCpu",)),
    ],
)
def test_an_odd_ad_among_plain_ones_is_read_and_spares_them(source, cpu_seconds, unreadable):
    pytest.importorskip("htcondor2", reason="HTCondor's bindings exist only for Linux")
    from jobtide.sources.condor.bindings import _packed, classad2

    ads = [classad2.ClassAd({"RemoteUserCpu": number}) for number in range(300)]
    ads[200] = classad2.ClassAd(f"[{source}]")

    read = [ad for batch in _packed(ads, AdReader(JobAd)) for ad in unpack(batch, JobAd)]

    assert [ad.user_cpu_seconds for ad in read] == [*range(200), cpu_seconds, *range(201, 300)]
    assert [name for ad in read for name in ad.unreadable] == list(unreadable)
