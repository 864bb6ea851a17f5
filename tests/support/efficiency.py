"""Made-up JobEfficiency events of one job."""

from jobtide.events import JobEfficiency
from tests.support.ads import NOW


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
