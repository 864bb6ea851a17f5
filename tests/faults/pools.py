"""The HTCondor load: the simulated pool, and a real one whose running jobs never change."""

import json
import threading
from contextlib import contextmanager

from jobtide.runtime.settings import Pool
from tests.servers.condor import AP1, AP2
from tests.support import eventually
from tests.support.ads import Cluster

# Without the starters' updates, the ads of a running job stay as they are.
CONDOR_CONFIG = """
STARTER_INITIAL_UPDATE_INTERVAL = 86400
STARTER_UPDATE_INTERVAL = 86400
EVENT_LOG = $(LOG)/EventLog
SECOND.EVENT_LOG = $(LOG)/SecondEventLog
EVENT_LOG_MAX_SIZE = 10000
EVENT_LOG_MAX_ROTATIONS = 1000
"""
_RUNNING = ((AP1, 1), (AP1, 2), (AP2, 4))
_BATCH = 50


class RealPool:
    def __init__(self, condor):
        self.condor = condor
        self._ap2_answers = threading.Lock()
        self._held = {AP1: [], AP2: []}
        for schedd, cores in _RUNNING:
            condor.submit("0 86400", schedd, request_cpus=cores)

    def source(self):
        """Its ads by HTCondor's own tools, once the jobs run."""
        eventually(lambda: self.condor.busy_slots() == len(_RUNNING))
        eventually(lambda: not self.condor.run("condor_status", "-constraint", _UNSETTLED).strip())
        slots = json.loads(self.condor.run("condor_status", "-json"))
        jobs = [ad for schedd in self._held for ad in self.condor.queue("JobStatus == 2", schedd)]
        assert len(jobs) == len(_RUNNING)
        pool = Pool(collector=self.condor.address, site="real")
        return Cluster({pool: slots}, jobs, schedds=(AP1, AP2))

    def end_jobs(self):
        """Held jobs with a start date reach the history without ever changing a metric."""
        self._end_one(AP1)
        if self._ap2_answers.acquire(blocking=False):
            try:
                self._end_one(AP2)
            finally:
                self._ap2_answers.release()

    def _end_one(self, schedd):
        if not (held := self._held[schedd]):
            dates = dict.fromkeys(
                ("MY_JobStartDate", "MY_JobCurrentStartDate"), "$INT(SUBMIT_TIME)"
            )
            cluster = self.condor.submit(schedd=schedd, count=_BATCH, hold="true", **dates)
            held += [f"{cluster}.{number}" for number in range(_BATCH)]
        self.condor.run("condor_rm", "-name", schedd, held.pop(0))

    def finished(self):
        eventually(lambda: not any(self.condor.queue("JobStatus == 3", s) for s in self._held))
        return [ad["GlobalJobId"] for schedd in self._held for ad in self.condor.history(schedd)]

    @contextmanager
    def hung(self):
        with self._ap2_answers, self.condor.stopped("SecondLog"):
            yield


# In a job's first 20 s, its slot's CPUsUsage is a placeholder.
_UNSETTLED = 'State == "Claimed" && (Activity != "Busy" || MyCurrentTime - JobStart < 25)'
