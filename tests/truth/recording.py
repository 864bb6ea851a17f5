"""What a run leaves in its folder, as the checks read it."""

import bisect
import gzip
import json
import math
import re
from collections import defaultdict
from typing import NamedTuple

from tests.truth.loads import LOADS, SCHEDDS

PLAIN, WATCHED, PLANTED = "plain", "watched", "planted"
INTERVAL = 60
# The default of 1800 would let no run have an `idle_cores` finding, right or wrong.
IDLE_SECONDS = 180
# How long after a cycle's start a poller can get its answer: the default deadline is 20 s.
POLL_SECONDS = 22


class Ad(dict):
    """A ClassAd. Its names are in any case, and one that it lacks gives None."""

    def __init__(self, attributes):
        super().__init__({name.lower(): value for name, value in attributes.items()})

    def __getitem__(self, name):
        return self.get(name.lower())


class Reading:
    """What HTCondor's tools said between two times."""

    def __init__(self, raw):
        self.began, self.ended = raw["began"], raw["ended"]
        self._status = {pool: list(map(Ad, ads)) for pool, ads in raw["status"].items()}
        self.shares = {pool: _long_ads(text) for pool, text in raw["userprio"].items()}
        self.jobs = {schedd: _by("GlobalJobId", ads) for schedd, ads in raw["queue"].items()}
        self.factories = {name: _by("ClusterId", ads) for name, ads in raw["factories"].items()}

    def ads(self, pool, kind):
        """The collector's ads of one `MyType`, by name and, for a submitter, its schedd."""
        ads = (ad for ad in self._status[pool] if ad["MyType"] == kind)
        return {(ad["Name"], ad["ScheddName"]): ad for ad in ads}

    def job(self, job_id):
        return self.jobs[job_id.partition("#")[0]].get(job_id)

    def slot(self, job_id):
        slots = (ad for pool in SCHEDDS for ad in self.ads(pool, "Machine").values())
        return next((ad for ad in slots if ad["GlobalJobId"] == job_id), None)


def _by(name, ads):
    return {ad[name]: ad for ad in map(Ad, ads)}


def _long_ads(text):
    blocks = (re.findall(r"^(\w+) = (.*)$", block, re.M) for block in text.split("\n\n"))
    ads = ({name: json.loads(value) for name, value in block} for block in blocks if block)
    return _by("Name", ads)


class Sample(NamedTuple):
    time: float
    cpu_seconds: float
    resident_bytes: float


class RunLog:
    """What one run of a load wrote about itself."""

    def __init__(self, text):
        self.samples = [Sample(*map(float, line.split())) for line in text.splitlines()]
        self.start, self.end = self.samples[0].time, self.samples[-1].time
        self.cpu_seconds = self.samples[-1].cpu_seconds
        self.peak_bytes = max(each.resident_bytes for each in self.samples)
        # From when it held all its memory.
        self.full_since = self.samples[min(1, len(self.samples) - 1)].time

    def cpu_at(self, time):
        index = bisect.bisect(self.samples, (time,))
        if index in (0, len(self.samples)):
            return self.cpu_seconds if index else 0
        before, after = self.samples[index - 1 : index + 1]
        part = (time - before.time) / (after.time - before.time)
        return before.cpu_seconds + part * (after.cpu_seconds - before.cpu_seconds)

    def cores_used(self, first, last, lengths):
        """The least and most that it used over any of these lengths, ending at a time in range."""
        first = math.ceil(max(first, self.start + 1))
        rates = [
            (self.cpu_at(end) - self.cpu_at(end - length)) / min(length, end - self.start)
            for end in range(first, max(first, math.ceil(last)) + 1)
            for length in lengths
        ]
        return min(rates), max(rates)


class Results:
    """What one deployment wrote."""

    def __init__(self, name, raw):
        self.name, self.raw = name, raw
        self.cycles = defaultdict(dict)
        for path, points in raw["points"].items():
            for time, value in points.items():
                self.cycles[int(time)][path] = value


class Recording:
    def __init__(self, folder):
        self.folder = folder
        self.facts = json.loads((folder / "run.json").read_text())
        with gzip.open(folder / "readings.jsonl.gz", "rt") as lines:
            self.readings = [Reading(json.loads(line)) for line in lines]
        self.history = [Ad(ad) for ads in self.facts["history"].values() for ad in ads]
        self.runs = {
            name: [RunLog(file.read_text()) for file in sorted(folder.glob(f"loads/{name}.*.load"))]
            for name in LOADS
        }
        first = int(self.facts["started"]) // INTERVAL * INTERVAL
        self.cycles = range(first, self.facts["last_cycle"] + 1, INTERVAL)

    def results(self, name):
        return Results(name, json.loads((self.folder / f"{name}.json").read_text()))

    def is_starting(self, cycle):
        """Whether a poller may have started in this cycle, and so polled in its middle."""
        return cycle < self.facts["submitted"] + POLL_SECONDS

    def latest_poll(self, cycle):
        return cycle + POLL_SECONDS + (INTERVAL if self.is_starting(cycle) else 0)

    def around(self, cycle, earlier_seconds=0):
        """The readings from the last one before the cycle's polls to the first one after them."""
        latest = self.latest_poll(cycle)
        first = sum(each.ended <= cycle - earlier_seconds for each in self.readings) - 1
        last = sum(each.began < latest for each in self.readings)
        return self.readings[max(first, 0) : last + 1]
