"""The cores that a finished job held and the CPU time that it used, from its history ad."""

from msgspec import Struct

from jobtide.metrics.job_rules import Universe, holds_several_slots, holds_slot, sums_parallel_cpu
from jobtide.producers.history_poller.history_ad import REMOVED, HistoryAd

# A run is longer than its program's life by the time that it takes to start and to clean up.
_SLACK_SECONDS = 60
# The schedd's clock may have been set while the job was in the queue.
_CLOCK_SLACK_SECONDS = 86400
_CPU_ATTRIBUTES = frozenset(
    {"CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu", "RemoteUserCpu", "RemoteSysCpu"}
)


class HistoryUsage(Struct, frozen=True, kw_only=True, gc=False):
    """The fields of a FinishedJob that tell what it held and used."""

    slots: int | None = None
    cores: int | None = None
    wall_seconds: float | None = None
    core_seconds: float | None = None
    lost_core_seconds: float | None = None
    cpu_seconds: float | None = None
    measured_core_seconds: float | None = None


def job_usage(ad: HistoryAd) -> HistoryUsage:
    wall = _wall_seconds(ad)
    cpu_seconds, is_last_run_only = _cpu_seconds(ad)
    if not holds_slot(ad.universe):
        # HTCondor leaves the CPU time of a scheduler or grid job at 0, whatever it uses.
        return HistoryUsage(slots=0, wall_seconds=wall, cpu_seconds=cpu_seconds or None)
    slots, cores = _slots_and_cores(ad)
    if slots > 1 and not sums_parallel_cpu(ad.version):
        cpu_seconds = None
    if cores is None or wall is None:
        return HistoryUsage(slots=slots, cores=cores, wall_seconds=wall, cpu_seconds=cpu_seconds)

    core_seconds = _core_seconds(ad, cores, wall)
    last_wall = ad.last_wall_seconds if _had_several_runs(ad) else wall
    measured = core_seconds
    if is_last_run_only:
        measured = cores * (last_wall or 0)
    if last_wall:
        measured -= cores * _unsampled_seconds(ad, last_wall)
    is_partial = measured < core_seconds
    if is_partial and measured <= 0:
        cpu_seconds = None
    return HistoryUsage(
        slots=slots,
        cores=cores,
        wall_seconds=wall,
        core_seconds=core_seconds,
        lost_core_seconds=_lost_core_seconds(ad, cores, wall, core_seconds),
        cpu_seconds=cpu_seconds,
        measured_core_seconds=measured if is_partial and cpu_seconds is not None else None,
    )


def _wall_seconds(ad: HistoryAd) -> float | None:
    """The time of all runs, unless it is longer than the job has existed."""
    wall = ad.wall_seconds
    if wall is None:
        return None
    began = min(filter(None, (ad.submit_epoch, ad.start_epoch)), default=None)
    if began and ad.end_epoch and wall > ad.end_epoch - began + _CLOCK_SLACK_SECONDS:
        return None
    return wall


def slot_names(ad: HistoryAd) -> list[str]:
    """The slots of the job's last run, as far as the ad names them."""
    if ad.all_slots:
        return ad.all_slots.split(",")
    return [ad.last_slot] if ad.last_slot else []


def _slots_and_cores(ad: HistoryAd) -> tuple[int, int | None]:
    """The number of slots of the last run, and their cores in all."""
    sizes = ad.provisioned_cpus, ad.matched_cpus, ad.requested_cpus
    slot_cores = next((size for size in sizes if size is not None and size > 0), None)
    if not holds_several_slots(ad.universe):
        return 1, slot_cores
    proc_slots = max(ad.proc_slots or 1, 1)
    slots = max(len(slot_names(ad)), proc_slots)
    # The first proc's ad stands for all procs, but does not tell the size of the others' slots.
    if slot_cores is None or slots > proc_slots:
        return slots, None
    return slots, slots * slot_cores


def _had_several_runs(ad: HistoryAd) -> bool:
    if ad.runs is None and ad.shadow_starts is None:
        return ad.last_wall_seconds is not None and ad.last_wall_seconds != ad.wall_seconds
    return max(ad.runs or 0, ad.shadow_starts or 0) > 1


def _core_seconds(ad: HistoryAd, cores: int, wall: float) -> float:
    # Runs can differ in their cores. The schedd sums each run's time by its slot's weight, and
    # that weight is the slot's cores unless the site says otherwise.
    is_weight_cores = ad.slot_weight == cores and not holds_several_slots(ad.universe)
    weighted = ad.weighted_seconds
    if is_weight_cores and weighted and weighted >= wall and _had_several_runs(ad):
        return weighted
    return cores * wall


def _cpu_seconds(ad: HistoryAd) -> tuple[float | None, bool]:
    """The job's CPU time, and whether that leaves out runs before the last."""
    if not _CPU_ATTRIBUTES.isdisjoint(ad.unreadable):
        return None, False
    of_all_runs = _total(ad.user_cpu_seconds, ad.system_cpu_seconds)
    of_last_run = _total(ad.last_user_cpu_seconds, ad.last_system_cpu_seconds)
    # These are only sampled, with no final figure, so a short one ends with the initial zero.
    has_no_final_figure = ad.is_docker or ad.universe == Universe.VM
    was_sampled = of_all_runs or of_last_run or (ad.is_docker and ad.rss_kib)
    if has_no_final_figure and not was_sampled:
        return None, False
    # A parallel job's cumulative figure is that of its first node alone.
    is_cumulative_whole = not holds_several_slots(ad.universe)
    if of_all_runs is not None and is_cumulative_whole and of_all_runs >= (of_last_run or 0):
        return of_all_runs, False
    # A run that failed before its program started used no CPU time.
    was_restarted = _had_several_runs(ad) if ad.runs is None else ad.runs > 1
    return of_last_run, was_restarted


def _total(user: float | None, system: float | None) -> float | None:
    if user is None and system is None:
        return None
    return (user or 0) + (system or 0)


def _unsampled_seconds(ad: HistoryAd, last_wall: float) -> float:
    """The end of the last run that its CPU time does not cover.

    A job that is removed while its node is out of reach keeps the figure of its last sample.
    """
    if ad.status != REMOVED or _has_final_figure(ad, last_wall):
        return 0
    # A longer window is left over from an earlier run.
    window = ad.sampled_age_seconds
    if window and 0 < window <= last_wall + _SLACK_SECONDS:
        return last_wall - window if last_wall - window > _SLACK_SECONDS else 0
    is_placeholder = _total(ad.last_user_cpu_seconds, ad.last_system_cpu_seconds) == 0
    return last_wall if is_placeholder else 0


def _has_final_figure(ad: HistoryAd, last_wall: float) -> bool:
    """Whether the starter reported the end of the last run, not just of an earlier part."""
    if ad.execution_seconds is None:
        return False
    if _had_several_runs(ad):
        return abs(last_wall - ad.execution_seconds) <= _SLACK_SECONDS
    return ad.execution_seconds >= (ad.sampled_age_seconds or 0) - _SLACK_SECONDS


def _lost_core_seconds(ad: HistoryAd, cores: int, wall: float, core_seconds: float) -> float | None:
    """The core time of the runs before the last, less what they saved in checkpoints."""
    knows_its_runs = ad.runs is not None or ad.shadow_starts is not None
    if knows_its_runs and not _had_several_runs(ad):
        return 0
    kept, last_wall = ad.committed_seconds, ad.last_wall_seconds
    if ad.status == REMOVED:
        # A removed job commits nothing of its last run, but no restart is to blame for that.
        kept = None if last_wall is None else (kept or 0) + last_wall
    if kept is None:
        return None
    if last_wall is None or last_wall >= wall:
        return cores * max(wall - max(kept, last_wall or 0), 0)
    lost_share = max(wall - max(kept, last_wall), 0) / (wall - last_wall)
    return max(core_seconds - cores * last_wall, 0) * lost_share
