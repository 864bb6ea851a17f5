"""The attributes that are read from a history ad, and the rules that make a FinishedJob of them."""

from jobtide.events import FinishedJob
from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor.accounts import group_account, queue_account
from jobtide.sources.condor.ads import Ad, Flag, Real, Text, Whole, attribute
from jobtide.sources.condor.interface import Query

# Values of JobStatus.
_REMOVED, _COMPLETED = 3, 4
_STATUSES: dict[int | None, str] = {_REMOVED: "removed", _COMPLETED: "completed"}


class HistoryAd(Ad):
    """A job's ad as `condor_history` gives it."""

    my_types = ("job",)
    identifying_attributes = ("status",)

    job_id: Text = attribute("GlobalJobId")
    cluster: Whole = attribute("ClusterId")
    status: Whole = attribute("JobStatus")
    # Not ExitStatus, which is 0 even after exit 1.
    exit_code: Whole = attribute("ExitCode")
    by_signal: Flag = attribute("ExitBySignal")
    exit_signal: Whole = attribute("ExitSignal")
    routed_to: Text = attribute("RoutedToJobId")
    user: Text = attribute("User")
    owner: Text = attribute("Owner")
    acct_group: Text = attribute("AcctGroup")
    accounting_group: Text = attribute("AccountingGroup")
    pilot_queue: Text = attribute("MATCH_APF_QUEUE")
    run_site: Text = attribute("MachineAttrCloudSite0")
    last_slot: Text = attribute("LastRemoteHost")
    submit_epoch: Whole = attribute("QDate")
    start_epoch: Whole = attribute("JobStartDate")
    # Not CompletionDate, which a removed job lacks.
    end_epoch: Whole = attribute("EnteredCurrentStatus")
    runs: Whole = attribute("NumJobStarts")
    provisioned_cpus: Whole = attribute("CpusProvisioned")
    matched_cpus: Whole = attribute("MachineAttrCpus0")
    requested_cpus: Whole = attribute("RequestCpus")
    wall_seconds: Real = attribute("RemoteWallClockTime")
    last_wall_seconds: Real = attribute("LastRemoteWallClockTime")
    committed_seconds: Real = attribute("CommittedTime")
    suspended_seconds: Real = attribute("CommittedSuspensionTime")
    user_cpu_seconds: Real = attribute("CumulativeRemoteUserCpu")
    system_cpu_seconds: Real = attribute("CumulativeRemoteSysCpu")
    last_user_cpu_seconds: Real = attribute("RemoteUserCpu")
    last_system_cpu_seconds: Real = attribute("RemoteSysCpu")
    requested_seconds: Real = attribute("RequestWalltime")
    requested_mib: Whole = attribute("RequestMemory")
    provisioned_mib: Whole = attribute("MemoryProvisioned")
    raw_rss_kib: Whole = attribute("ResidentSetSize_RAW")
    rss_kib: Whole = attribute("ResidentSetSize")
    used_mib: Whole = attribute("MemoryUsage")


def history_query(settings: Settings) -> Query[HistoryAd]:
    """The query for history ads, with the site's own names for two attributes."""
    aliases = {
        "RequestWalltime": settings.history.request_attribute,
        "MachineAttrCloudSite0": settings.history.site_attribute,
    }
    return Query(HistoryAd, aliases=aliases)


def finished_job(ad: HistoryAd, pool: Pool, settings: Settings) -> FinishedJob | None:
    """The event for a history ad. Returns None if the ad lacks an id, an end or a final status."""
    status = _STATUSES.get(ad.status)
    if not (ad.job_id and ad.end_epoch and status):
        return None
    cores = _first_known(ad.provisioned_cpus, ad.matched_cpus, ad.requested_cpus)
    return FinishedJob(
        scheduler="htcondor",
        site=pool.site,
        pool=pool.label,
        job_id=ad.job_id,
        status=status,
        failed=bool(ad.exit_code or ad.by_signal) if ad.status == _COMPLETED else None,
        exit_code=ad.exit_code,
        exit_signal=ad.exit_signal if ad.by_signal else None,
        routed=ad.routed_to is not None or "RoutedToJobId" in ad.unreadable,
        user=ad.user or ad.owner,
        account=(
            ad.acct_group
            or group_account(ad.accounting_group, ad.owner)
            or queue_account(ad.pilot_queue, settings.accounts.queues)
        ),
        run_site=ad.run_site.lower() if ad.run_site else None,
        hosts=(ad.last_slot.rpartition("@")[2],) if ad.last_slot else (),
        submit_epoch=ad.submit_epoch,
        start_epoch=_if_positive(ad.start_epoch),
        end_epoch=ad.end_epoch,
        runs=ad.runs,
        cores=cores,
        core_seconds=_core_seconds(cores, ad.wall_seconds),
        cpu_seconds=_cpu_seconds(ad),
        lost_core_seconds=_core_seconds(cores, _lost_seconds(ad)),
        runtime_seconds=_runtime_seconds(ad),
        requested_seconds=_if_positive(ad.requested_seconds),
        memory_requested_bytes=_memory_requested_bytes(ad),
        memory_used_bytes=_memory_used_bytes(ad),
    )


def _core_seconds(cores: int | None, seconds: float | None) -> float | None:
    if cores is None or seconds is None:
        return None
    return cores * seconds


def _cpu_seconds(ad: HistoryAd) -> float | None:
    """The CPU time of all runs, or of the last run if the ad has no cumulative figure."""
    user, system = ad.user_cpu_seconds, ad.system_cpu_seconds
    if user is None:
        user = ad.last_user_cpu_seconds
    if system is None:
        system = ad.last_system_cpu_seconds
    if user is None and system is None:
        return None
    return (user or 0) + (system or 0)


def _lost_seconds(ad: HistoryAd) -> float | None:
    """The wall time of the runs whose work was lost to a restart."""
    if ad.runs is not None and ad.runs <= 1:
        return 0
    kept = ad.committed_seconds
    if ad.status == _REMOVED:
        # A removed job commits nothing of its last run, but no restart is to blame for that.
        if ad.last_wall_seconds is None:
            return None
        kept = (kept or 0) + ad.last_wall_seconds
    if kept is None or ad.wall_seconds is None:
        return None
    return max(ad.wall_seconds - kept, 0)


def _runtime_seconds(ad: HistoryAd) -> float | None:
    """A completed job's committed wall time, without the time that it was suspended."""
    if ad.status != _COMPLETED or ad.committed_seconds is None:
        return None
    return ad.committed_seconds - (ad.suspended_seconds or 0)


def _memory_requested_bytes(ad: HistoryAd) -> int | None:
    mib = ad.requested_mib or ad.provisioned_mib
    return mib << 20 if mib else None


def _memory_used_bytes(ad: HistoryAd) -> int | None:
    if kib := ad.raw_rss_kib or ad.rss_kib:
        return kib << 10
    return ad.used_mib << 20 if ad.used_mib else None


def _first_known(*values: int | None) -> int | None:
    for value in values:
        if value is not None:
            return value
    return None


def _if_positive(value: float | None) -> float | None:
    return value if value and value > 0 else None
