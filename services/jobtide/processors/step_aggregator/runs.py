"""One run of one job, across its nodes.

`heard` and `now` are the broker's times. A node's own clock is only compared with itself.
"""

from collections.abc import Iterator

from msgspec import Struct, field

from jobtide.events import (
    CgroupEnd,
    CgroupStart,
    Finding,
    FindingKind,
    FinishedJob,
    JobUsage,
    NodeEvent,
    StepStats,
    all_known,
)
from jobtide.processors.step_aggregator.steps import StepOnNode, step_figures

_SILENT_SAMPLES = 3
_SILENT_SLACK_SECONDS = 2
# A watcher that sends no samples is not silent, but its ends can get lost.
_FORGET_UNSAMPLED_SECONDS = 30 * 86400


class NodeAllocation(Struct, omit_defaults=True):
    """The life of the job's cgroup on one node. A stored format, like Run."""

    start_epoch: float
    heard: float
    interval_seconds: float | None = None
    epoch: float = 0
    has_ended: bool = False
    cores: int | None = None
    memory_limit_bytes: int | None = None
    gpus: int | None = None
    cpu_seconds: float | None = None
    used_cores: float | None = None
    rss_bytes: int | None = None
    max_rss_bytes: int | None = None
    oom_kills: int = 0
    # When it was first seen with no process in it, and whether that has lasted too long.
    empty_epoch: float | None = None
    is_stale: bool = False

    def is_silent(self, now: float) -> bool:
        if self.has_ended or self.interval_seconds is None:
            return False
        return now - self.heard > _SILENT_SAMPLES * self.interval_seconds + _SILENT_SLACK_SECONDS

    def is_lost(self, now: float, forget_seconds: float) -> bool:
        if self.interval_seconds is None:
            return now - self.heard > _FORGET_UNSAMPLED_SECONDS
        return self.is_silent(now) and now - self.heard > forget_seconds

    def apply(self, event: NodeEvent) -> None:
        if isinstance(event, CgroupStart):
            self.cores = self.cores or (len(event.cpus) if event.cpus else None)
            self.memory_limit_bytes = self.memory_limit_bytes or event.memory_limit_bytes
            return
        is_end = isinstance(event, CgroupEnd)
        # A later sample has more CPU time, even if the node's clock was set back meanwhile.
        is_later = (event.cpu_seconds or 0, event.epoch) > (self.cpu_seconds or 0, self.epoch)
        if event.cpu_seconds is None:
            is_later = event.epoch > self.epoch
        if self.has_ended or not (is_later or is_end):
            return
        self.used_cores = None
        if (
            event.cpu_seconds is not None
            and self.cpu_seconds is not None
            and event.epoch > self.epoch
        ):
            self.used_cores = max(event.cpu_seconds - self.cpu_seconds, 0) / (
                event.epoch - self.epoch
            )
        self.epoch, self.has_ended = event.epoch, is_end
        self.cpu_seconds, self.rss_bytes = event.cpu_seconds, event.rss_bytes
        if event.rss_bytes is not None:
            self.max_rss_bytes = max(event.rss_bytes, self.max_rss_bytes or 0)
        self.cores = event.cores or self.cores
        self.memory_limit_bytes = event.memory_limit_bytes or self.memory_limit_bytes
        self.gpus = self.gpus if event.gpu_count is None else event.gpu_count
        if getattr(event, "populated", None) is False:
            self.empty_epoch = self.empty_epoch or event.epoch
        elif not is_end:
            self.empty_epoch, self.is_stale = None, False


class Run(Struct, omit_defaults=True):
    """Saved as JSON in a topic, so it is a stored format: only add fields, with defaults."""

    scheduler: str
    cluster: str
    job_id: str
    start_epoch: float
    site: str | None = None
    user: str | None = None
    # The last record applied, so that a replay applies none twice.
    offset: int = -1
    heard: float = 0
    stays: dict[str, NodeAllocation] = field(default_factory=dict)
    # Without PrologFlags=Contain, a node's job cgroup comes and goes with each step.
    earlier_stays: list[NodeAllocation] = field(default_factory=list)
    steps: dict[str, dict[str, StepOnNode]] = field(default_factory=dict)
    step_heard: dict[str, float] = field(default_factory=dict)
    # When its FinishedJob was sent. From then on it only serves to know late copies.
    finished_epoch: float | None = None

    @classmethod
    def of(cls, event: NodeEvent) -> "Run":
        return cls(event.scheduler, event.cluster, event.job_id, event.start_epoch)

    def has_ended(self) -> bool:
        return all(stay.has_ended for stay in self.stays.values())

    def has_passed(self, event: NodeEvent) -> bool:
        """Whether the event is no newer than what its node has told already."""
        stay = self.stays.get(event.node)
        if stay is None or event.start_epoch > stay.start_epoch or event.epoch > stay.epoch:
            return False
        if event.step is not None or isinstance(event, CgroupStart):
            return True
        return (event.cpu_seconds or 0) <= (stay.cpu_seconds or 0)

    def is_followed_by(self, event: NodeEvent, heard: float) -> bool:
        """Whether the event is of a later run: the job was requeued, or its id is reused."""
        known = self.stays.get(event.node)
        if known and event.start_epoch <= known.start_epoch:
            return False
        others = [stay for stay in self.stays.values() if stay is not known]
        is_over = all(stay.has_ended or stay.is_silent(heard) for stay in others)
        return is_over and event.start_epoch >= max(stay.epoch for stay in self.stays.values())

    def apply(self, event: NodeEvent, heard: float, stale_seconds: float) -> list[Finding]:
        stay = self.stays.get(event.node)
        if stay and event.start_epoch < stay.start_epoch:
            return []
        if stay is None or event.start_epoch > stay.start_epoch:
            self.earlier_stays += [stay] if stay else []
            stay = self.stays[event.node] = NodeAllocation(
                event.start_epoch, heard, epoch=event.epoch - 1e-3
            )
            self.start_epoch = min(self.start_epoch, event.start_epoch)
        self.heard = heard
        # A late copy is no sign of life.
        if not self.has_passed(event):
            stay.heard = heard
        stay.interval_seconds = event.interval_seconds
        self.site = event.site
        self.user = event.user or self.user or (None if event.uid is None else str(event.uid))
        if event.step is not None:
            nodes = self.steps.setdefault(event.step, {})
            if event.node not in nodes or event.created_epoch > nodes[event.node].created_epoch:
                nodes[event.node] = StepOnNode(event.created_epoch)
            nodes[event.node].apply(event)
            self.step_heard[event.step] = heard
        else:
            stay.apply(event)
        return list(self._findings(event, stay, stale_seconds))

    def _findings(
        self, event: NodeEvent, stay: NodeAllocation, stale_seconds: float
    ) -> Iterator[Finding]:
        if isinstance(event, CgroupStart):
            if (
                self.scheduler == "slurm"
                and not (event.step or event.cpus)
                and len(self.stays) == 1
            ):
                yield self.finding(
                    FindingKind.UNKNOWN_CORES, f"no cpuset on {event.node}: is ConstrainCores=yes?"
                )
            return
        if (event.oom_kills or 0) > stay.oom_kills:
            stay.oom_kills = event.oom_kills or 0
            where = event.node + (f" in step {event.step}" if event.step else "")
            limit = (
                f" (limit {event.memory_limit_bytes >> 20} MiB)" if event.memory_limit_bytes else ""
            )
            yield self.finding(
                FindingKind.OOM_KILL, f"a process was killed for lack of memory on {where}{limit}"
            )
        if (
            stay.empty_epoch
            and not stay.is_stale
            and stay.epoch - stay.empty_epoch >= stale_seconds
        ):
            stay.is_stale = True
            detail = f"its cgroup on {event.node} has held no process for {stale_seconds:.0f} s"
            yield self.finding(FindingKind.STALE_CGROUP, detail)

    def finding(self, kind: FindingKind, detail: str) -> Finding:
        return Finding(
            kind=kind,
            scheduler=self.scheduler,
            pool=self.cluster,
            job_id=self.job_id,
            detail=detail,
        )

    def silent_nodes(self, now: float) -> list[str]:
        return sorted(node for node, stay in self.stays.items() if stay.is_silent(now))

    def stats(self, step: str, now: float) -> StepStats:
        return StepStats(
            scheduler=self.scheduler,
            cluster=self.cluster,
            job_id=self.job_id,
            step=step,
            user=self.user,
            job_start_epoch=self.start_epoch,
            **step_figures(self.steps[step], set(self.silent_nodes(now))),
        )

    def usage(self, cycle: int, poll_id: str, now: float) -> JobUsage | None:
        """None if it is not running."""
        living = {n: s for n, s in sorted(self.stays.items()) if not (s.has_ended or s.is_stale)}
        if not living:
            return None
        stays = living.values()
        silent = tuple(node for node, stay in living.items() if stay.is_silent(now))
        return JobUsage(
            cycle=cycle,
            poll_id=poll_id,
            scheduler=self.scheduler,
            site=self.site,
            cluster=self.cluster,
            job_id=self.job_id,
            user=self.user,
            start_epoch=min(stay.start_epoch for stay in stays),
            nodes=tuple(living),
            node_cores=tuple(stay.cores for stay in stays),
            node_cpu_seconds=tuple(stay.cpu_seconds for stay in stays),
            node_window_seconds=tuple(
                None if stay.cpu_seconds is None else stay.epoch - stay.start_epoch
                for stay in stays
            ),
            silent_nodes=silent,
            used_cores=None if silent else all_known([stay.used_cores for stay in stays]),
            rss_bytes=None if silent else all_known([stay.rss_bytes for stay in stays]),
            memory_limit_bytes=all_known([stay.memory_limit_bytes for stay in stays]),
            gpus=all_known([stay.gpus for stay in stays if stay.gpus is not None]),
        )

    def finished(self, default_site: str) -> FinishedJob:
        last = self.stays.values()
        stays = [*self.earlier_stays, *last]
        # A cgroup that outlived its job did not work until it was removed.
        ends = [
            stay.empty_epoch if stay.is_stale and stay.empty_epoch else stay.epoch for stay in stays
        ]
        spans = [max(end - stay.start_epoch, 0) for stay, end in zip(stays, ends, strict=True)]
        held = [stay.cores and stay.cores * span for stay, span in zip(stays, spans, strict=True)]
        return FinishedJob(
            scheduler=self.scheduler,
            site=self.site or default_site,
            pool=self.cluster,
            job_id=self.job_id,
            status="ended",
            user=self.user,
            run_site=(self.site or default_site).lower(),
            hosts=tuple(sorted(self.stays)),
            start_epoch=self.start_epoch,
            end_epoch=max(ends),
            cores=all_known([stay.cores for stay in last]),
            core_seconds=all_known(held),
            cpu_seconds=all_known([stay.cpu_seconds for stay in stays]),
            runtime_seconds=max(ends) - self.start_epoch,
            memory_requested_bytes=all_known([stay.memory_limit_bytes for stay in last]),
            memory_used_bytes=all_known([stay.max_rss_bytes or None for stay in last]),
        )
