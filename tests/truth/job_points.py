"""What a load's own log and HTCondor's tools allow for the series of its account."""

from tests.truth.allowed import Allowed, between, count, name_in_path, one_of, pool_path
from tests.truth.loads import LOADS, SCHEDDS

MIB = 1 << 20
RUNNING = (2, 6, 7)
_LOG = "the load's log"

# docs/truth.md gives the reason for each tolerance.
EFFICIENCY_POINTS = 2
_YOUNG_SECONDS = 60
_WATCHER_LAG_SECONDS = 25
_WATCHER_LENGTHS = (8, 10, 12, 20)
_STARTD_LENGTHS = (5, 10, 20, 60)
_STARTD_LAG_SECONDS = 75
_STARTD_SETTLED_SECONDS = 120
_CORES = 0.02
TRUNCATED_CPU_SECONDS = 2
_STARTER_LAG_SECONDS = 10
_FIRST_SAMPLE_SECONDS = 2
_SECOND_SAMPLE_SECONDS = 340
_SHARED_BYTES = 10 * MIB


class Job:
    """One job in the readings around one cycle."""

    def __init__(self, recording, job_id, cycle):
        self.id, self.cycle, self.latest = job_id, cycle, recording.latest_poll(cycle)
        self._recording = recording
        readings = recording.around(cycle)
        self.schedd = job_id.partition("#")[0]
        self.slots = [slot for each in readings if (slot := each.slot(job_id))]
        queued = [ad for each in readings if (ad := each.job(job_id))]
        self.ads = [ad for ad in queued if ad["JobStatus"] in RUNNING]
        self.load = load_of((queued or self.slots)[0])
        starts = {ad["JobCurrentStartDate"] for ad in self.ads}
        self.always_runs = len(self.ads) == len(readings) and len(starts) == 1
        self.always_has_slot = len(self.slots) == len(readings)
        self.is_joined = self.always_runs and self.always_has_slot

    @property
    def runs(self):
        """The logs of its runs that a poll can have met. One that has just ended is among them."""
        runs = self._recording.runs[self.load.name]
        begun = [run for run in runs if run.start <= self.latest]
        if self.always_runs:
            return [run for run in begun if run.start >= self.ads[0]["JobCurrentStartDate"] - 1][:1]
        return [run for run in begun if run.end >= self.cycle - _YOUNG_SECONDS]

    def is_sample(self, ad):
        """Whether the schedd's figures are of this run: it began with none, or with old ones."""
        run = ad["JobCurrentStartDate"]
        ads = (each.job(self.id) for each in self._recording.readings)
        first = next(each for each in ads if each and each["JobCurrentStartDate"] == run)
        return ad["StatsLifetimeStarter"] not in (None, first["StatsLifetimeStarter"])


def load_of(ad):
    """The load of a job's or a slot's ad. None for the DAG's manager."""
    group = ad["AccountingGroup"]
    return LOADS[group.split(".")[1]] if group else None


def jobs_around(recording, cycle):
    ids = set()
    for reading in recording.around(cycle):
        for pool in SCHEDDS:
            ids |= {ad["GlobalJobId"] for ad in reading.ads(pool, "Machine").values()}
        for ads in reading.jobs.values():
            ids |= {job_id for job_id, ad in ads.items() if ad["JobStatus"] in RUNNING}
    return [Job(recording, job_id, cycle) for job_id in sorted(ids - {None})]


def account_paths(load):
    top, name = pool_path(load.pool), name_in_path(load.account)
    return f"{top}.account.{name}", f"{top}.now.account.{name}"


def job_points(job, points, has_watcher):
    """The demands on the account of a job that may be joined. They can rest on its other points."""
    account, now = account_paths(job.load)
    cores = job.load.cores
    yield one_of(f"{account}.cores", [cores] + [0] * (not job.is_joined), "the load", job.is_joined)
    yield between(f"{now}.gpus_held", 0, 0, "the load", is_due=False)
    is_watched = has_watcher and job.is_joined and _is_running_at_watchers_sample(job)
    yield from _lifetime(job, account, points, has_watcher, is_watched)
    yield from _cores_used(job, f"{now}.cores_used", has_watcher, is_watched)
    yield from _memory_used(job, f"{now}.memory_used_bytes", has_watcher, is_watched)
    pairs = {
        f"{account}.measuredcores": (f"{account}.cputime", cores),
        f"{now}.cores_held": (f"{now}.cores_used", cores),
        f"{now}.memory_held_bytes": (f"{now}.memory_used_bytes", job.load.memory_mib * MIB),
    }
    for path, (use, held) in pairs.items():
        yield count(path, (held, held) if use in points else (0, 0), "what the load asks for")


def _is_running_at_watchers_sample(job):
    first = job.cycle - _WATCHER_LAG_SECONDS - max(_WATCHER_LENGTHS)
    return any(run.start <= first and run.end >= job.latest for run in job.runs)


def _lifetime(job, account, points, has_watcher, is_watched):
    cpu, window = f"{account}.cputime", f"{account}.wallclocktime"
    samples = [ad for ad in job.ads if job.is_sample(ad)]
    is_due = is_watched or (job.is_joined and len(samples) == len(job.ads))
    windows = [(ad["StatsLifetimeStarter"],) * 2 for ad in samples]
    is_of_schedd = (points.get(window),) * 2 in windows and not is_watched
    if has_watcher:
        ages = [
            (job.cycle - _WATCHER_LAG_SECONDS - run.start, job.latest - run.start + 1)
            for run in job.runs
        ]
        windows = ages if is_watched else windows + [(0, high) for _, high in ages]
    yield Allowed(window, tuple(windows), is_due, "condor_q and the run's age")
    if not (seconds := points.get(window)):
        return
    core_seconds = job.load.cores * seconds
    if is_of_schedd:
        yield one_of(cpu, [ad["RemoteUserCpu"] + ad["RemoteSysCpu"] for ad in samples], "condor_q")
        below, above, lag = TRUNCATED_CPU_SECONDS, 0.5, _STARTER_LAG_SECONDS
    else:
        below = above = EFFICIENCY_POINTS / 100 * job.load.cores * max(seconds, _YOUNG_SECONDS)
        lag = 0
    used = [
        (run.cpu_at(run.start + seconds - lag) - below, run.cpu_at(run.start + seconds) + above)
        for run in job.runs
    ]
    yield Allowed(cpu, tuple(used), True, _LOG)
    percents = tuple((100 * low / core_seconds, 100 * high / core_seconds) for low, high in used)
    yield Allowed(f"{account}.efficiency", percents, True, _LOG)
    slack = job.load.cores * 0.005
    path = f"{account}.corewallclocktime"
    yield between(path, core_seconds - slack, core_seconds + slack, "cores × window")


def _is_slots_sample(slot):
    """A slot's ad has an ImageSize of 0 until the starter has reported on this run."""
    return bool(slot["ImageSize"] or slot["CpusUsage"])


def _run_age(slot):
    return slot["MyCurrentTime"] - slot["JobStart"]


def _cores_used(job, path, has_watcher, is_watched):
    ranges = []
    if has_watcher:
        first = job.cycle - _WATCHER_LAG_SECONDS
        for run in job.runs:
            start = max(first, run.start + min(_WATCHER_LENGTHS))
            # Its first sample can follow its start at once.
            lengths = _WATCHER_LENGTHS if is_watched else (1, *_WATCHER_LENGTHS)
            low, high = run.cores_used(start if is_watched else run.start + 1, job.latest, lengths)
            ranges.append((low - _CORES, high + _CORES))
    samples = [slot for slot in job.slots if _is_slots_sample(slot)]
    for slot in () if is_watched else samples:
        used, sent = slot["CpusUsage"], slot["MyCurrentTime"]
        for run in job.runs:
            first = max(sent - _STARTD_LAG_SECONDS, run.start + min(_STARTD_LENGTHS))
            low, high = run.cores_used(first, sent, _STARTD_LENGTHS)
            # Where HTCondor's figure does not fit the load, only a gap is right.
            if low - _CORES <= used <= high + _CORES:
                ranges.append((used, used))
    is_published = len(samples) == len(job.slots) and all(
        slot["CpusUsage"] or _run_age(slot) >= _STARTD_SETTLED_SECONDS for slot in samples
    )
    is_due = is_watched or (job.is_joined and is_published and bool(ranges))
    yield Allowed(path, tuple(ranges), is_due, f"condor_status and {_LOG}")


def _memory_used(job, path, has_watcher, is_watched):
    ranges = []
    for run in job.runs if has_watcher else ():
        ranges.append((run.peak_bytes - _SHARED_BYTES if is_watched else 0, run.peak_bytes + MIB))
    of_schedd = [_fitting_memory(job, ad) if job.is_sample(ad) else None for ad in job.ads]
    of_slot = [_fitting_memory(job, ad) if _is_slots_sample(ad) else None for ad in job.slots]
    if not is_watched:
        ranges += [(figure, figure) for figure in (*of_schedd, *of_slot) if figure]
    # An earlier ad has the starter's first sample, from before most jobs have loaded their data.
    is_late = all(_run_age(slot) >= _SECOND_SAMPLE_SECONDS for slot in job.slots)
    is_published = all(of_schedd) or (all(of_slot) and is_late)
    is_due = is_watched or (job.is_joined and is_published)
    yield Allowed(path, tuple(ranges), is_due, f"condor_q, condor_status and {_LOG}")


def _fitting_memory(job, ad):
    """The ad's figure, if it is what the load held. A slow start can be sampled halfway."""
    figure = 1024 * (ad["ResidentSetSize_RAW"] or ad["ResidentSetSize"] or 0)
    for run in job.runs:
        is_slow = run.full_since - run.start > _FIRST_SAMPLE_SECONDS
        if (
            -_SHARED_BYTES
            <= run.peak_bytes - figure
            <= (run.peak_bytes if is_slow else _SHARED_BYTES)
        ):
            return figure
    return None
