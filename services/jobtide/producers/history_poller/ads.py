"""From a history ad to a FinishedJob."""

from typing import TypeVar

from jobtide.events import FinishedJob
from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor.accounts import group_account, queue_account
from jobtide.sources.condor.ads import Ad, Flag, Real, Text, Whole, attribute
from jobtide.sources.condor.interface import Query

Value = TypeVar("Value")

_STATUSES: dict[int | None, str] = {3: "removed", 4: "completed"}


class HistoryAd(Ad):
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
    queue: Text = attribute("MATCH_APF_QUEUE")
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
    aliases = {
        "RequestWalltime": settings.history.request_attribute,
        "MachineAttrCloudSite0": settings.history.site_attribute,
    }
    return Query(HistoryAd, aliases=aliases)


def _first(*values: Value | None) -> Value | None:
    for value in values:
        if value is not None:
            return value
    return None


def _positive(value: float | None) -> float | None:
    return value if value and value > 0 else None


def finished_job(ad: HistoryAd, pool: Pool, settings: Settings) -> FinishedJob | None:
    """None if the ad has no id, no end, or is of a job that has not ended."""
    status = _STATUSES.get(ad.status)
    if not (ad.job_id and ad.end_epoch and status):
        return None
    cores = _first(ad.provisioned_cpus, ad.matched_cpus, ad.requested_cpus)
    user_cpu = _first(ad.user_cpu_seconds, ad.last_user_cpu_seconds)
    system_cpu = _first(ad.system_cpu_seconds, ad.last_system_cpu_seconds)
    lost_seconds, committed = _lost_seconds(ad), ad.committed_seconds
    requested_mib = ad.requested_mib or ad.provisioned_mib
    used_kib = ad.raw_rss_kib or ad.rss_kib or (ad.used_mib or 0) << 10
    account = ad.acct_group or group_account(ad.accounting_group, ad.owner)
    is_completed = status == "completed"
    return FinishedJob(
        scheduler="htcondor",
        site=pool.site,
        pool=pool.label,
        job_id=ad.job_id,
        status=status,
        failed=bool(ad.exit_code or ad.by_signal) if is_completed else None,
        exit_code=ad.exit_code,
        exit_signal=ad.exit_signal if ad.by_signal else None,
        routed=ad.routed_to is not None or "RoutedToJobId" in ad.unreadable,
        user=ad.user or ad.owner,
        account=account or queue_account(ad.queue, settings.accounts.queues),
        run_site=ad.run_site.lower() if ad.run_site else None,
        hosts=(ad.last_slot.rpartition("@")[2],) if ad.last_slot else (),
        submit_epoch=ad.submit_epoch,
        start_epoch=_positive(ad.start_epoch),
        end_epoch=ad.end_epoch,
        runs=ad.runs,
        cores=cores,
        core_seconds=None if cores is None or ad.wall_seconds is None else cores * ad.wall_seconds,
        cpu_seconds=None if user_cpu is system_cpu is None else (user_cpu or 0) + (system_cpu or 0),
        lost_core_seconds=None if cores is None or lost_seconds is None else cores * lost_seconds,
        runtime_seconds=(
            committed - (ad.suspended_seconds or 0)
            if is_completed and committed is not None
            else None
        ),
        requested_seconds=_positive(ad.requested_seconds),
        memory_requested_bytes=requested_mib << 20 if requested_mib else None,
        memory_used_bytes=used_kib << 10 or None,
    )


def _lost_seconds(ad: HistoryAd) -> float | None:
    if ad.runs is not None and ad.runs <= 1:
        return 0
    kept = ad.committed_seconds
    # A removed job commits nothing of its last run, but no restart is to blame for that.
    if ad.status == 3:
        kept = None if ad.last_wall_seconds is None else (kept or 0) + ad.last_wall_seconds
    return None if kept is None or ad.wall_seconds is None else max(ad.wall_seconds - kept, 0)
