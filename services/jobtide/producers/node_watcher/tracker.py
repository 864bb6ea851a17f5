"""Which jobs and steps exist: one start and one end for each, from notifications and rescans."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.events import CgroupSample, NodeEvent
from jobtide.producers.node_watcher import files
from jobtide.producers.node_watcher.cgroups import Cgroup, Job, Record, uptime
from jobtide.producers.node_watcher.layout import Tree, Where
from jobtide.producers.node_watcher.processes import Processes
from jobtide.runtime.settings import Nodes

log = logging.getLogger(__name__)

# A tree, one of its folders, a job or step in it, and its new inode: 0 if it is gone.
Difference = tuple[Tree, str, Where, int]

# Limits are written by the time the first task's folder exists. Some set-ups make none.
_WAIT_FOR_TASK_SECONDS = 0.5
_WAIT_FOR_USER_SECONDS = 0.05
# An HTCondor cgroup is of no use until its job's process has started.
_WAIT_FOR_CONDOR_JOB_SECONDS = 5
_REMEMBERED_ENDS = 256


class Tracker:
    """Not thread-safe. What it has to say gathers in `take`."""

    def __init__(self, settings: Nodes, host: str, saved: Mapping[str, bytes]) -> None:
        self.jobs: dict[str, Job] = {}
        self.trees: list[Tree] = []
        self.unknown: set[str] = set()
        self._settings = settings
        self._host = host
        self._processes = Processes(settings.proc_root)
        self._boot_id = self._processes.boot_id()
        self._events: list[NodeEvent] = []
        self._changed: set[str] = set()
        # Cgroups whose start is not yet sent, and until when they may wait.
        self._waiting: dict[tuple[str, str | None], float] = {}
        self._ended: dict[tuple[str, str | None], None] = {}
        self._has_scanned = False
        for key, value in saved.items():
            record = msgspec.json.decode(value, type=Record)
            # Until `use` finds its tree, which may be gone.
            nowhere = Tree(record.tree, record.scheduler, True, key.split("/")[1] or None, {})
            self.jobs[key] = Job(record, nowhere, settings, self._processes)

    def take(self) -> tuple[list[NodeEvent], dict[str, bytes | None]]:
        """The events so far, and the state that changed with them."""
        events, changed, self._events, self._changed = self._events, self._changed, [], set()
        jobs = {key: self.jobs.get(key) for key in changed}
        return events, {
            key: msgspec.json.encode(job.record) if job else None for key, job in jobs.items()
        }

    def use(self, trees: list[Tree]) -> None:
        self.trees = trees
        by_name = {tree.name: tree for tree in trees}
        for job in self.jobs.values():
            job.tree = by_name.get(job.record.tree, job.tree)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def created(self, tree: Tree, base: str, where: Where, now: float) -> None:
        key = _key(tree, where)
        if where.within and tree.scheduler == "htcondor":
            return
        folder = where.job_folder + (f"/step_{where.step}" if where.step else "")
        inode = files.inode(f"{base}/{folder}")
        # Notifications come twice, and those of two controllers in any order.
        if not inode and (
            (key, where.step) in self._ended or (where.within and key not in self.jobs)
        ):
            return
        job = self._track(tree, base, where, inode, now)
        if job and "task_" in where.within and (key, where.step) in self._waiting:
            soon = now + (0 if job.identify() else _WAIT_FOR_USER_SECONDS)
            self._waiting[key, where.step] = min(self._waiting[key, where.step], soon)
            self.announce_due(now)

    def deleted(self, tree: Tree, base: str, where: Where, now: float) -> None:
        key = _key(tree, where)
        if (job := self._job(tree, key)) is None:
            return
        step, now = job.record.steps.get(where.step or ""), job.own_time(now)
        job.read_final_counters(step, now)
        cgroup = step if where.step else job.record.own
        if cgroup and not where.within and cgroup.inodes.pop(base, None) is not None:
            others = [
                other for other in tree.listed if other != base and other not in cgroup.inodes
            ]
            cgroup.inodes |= {b: n for b in others if (n := files.inode(f"{b}/{cgroup.folder}"))}
            if not cgroup.inodes:
                self._end(key, cgroup, now)

    def emptied(self, tree: Tree, where: Where, now: float) -> None:
        """v2 tells when a cgroup's last process ends, before it is removed."""
        if job := self._job(tree, _key(tree, where)):
            job.read_final_counters(job.record.steps.get(where.step or ""), job.own_time(now))

    def announce_due(self, now: float) -> None:
        for (key, step), due in list(self._waiting.items()):
            job = self.jobs[key]
            is_condor = job.record.scheduler == "htcondor"
            # A longer wait than any that we set means that the clock was set back.
            is_due = not 0 < due - now <= 2 * _WAIT_FOR_CONDOR_JOB_SECONDS
            if (key, step) in self._waiting and (is_due or (is_condor and job.identify())):
                cgroup = job.record.steps[step] if step else job.record.own
                self._announce(key, cgroup, job.own_time(now))

    def differences(self) -> Iterator[Difference]:
        """Where the folders differ from what we know."""
        unknown, seen = set(), set()
        for tree in self.trees:
            for base in tree.listed:
                for folder, where in tree.walk(base):
                    if where is None:
                        unknown.add(f"{tree.name}/{folder}")
                        continue
                    key, inode = _key(tree, where), files.inode(f"{base}/{folder}")
                    seen.add((key, where.step, base))
                    job = self.jobs.get(key)
                    if job and job.record.tree != tree.name:
                        continue
                    known = self._find(key, where.step)
                    if inode and not (known and known.inodes.get(base) == inode):
                        yield tree, base, where, inode
        for path in sorted(unknown - self.unknown):
            log.warning("unknown cgroup layout: %s is neither a job nor a step", path)
        self.unknown = unknown
        for key, job in list(self.jobs.items()):
            for cgroup in (*job.record.steps.values(), job.record.own):
                for base in list(cgroup.inodes):
                    if (key, cgroup.step, base) not in seen:
                        where = Where(job.record.own.folder, step=cgroup.step)
                        yield job.tree, base, where, 0

    def rescan(self, now: float, only: Sequence[Difference] | None = None) -> None:
        """Make up for lost notifications, and for the time that the watcher was not running."""
        for key, job in list(self.jobs.items()):
            if job.record.boot_id != self._boot_id:
                self._end(key, job.record.own, None)
        for tree, base, where, inode in list(self.differences()):
            if only is not None and (tree, base, where, inode) not in only:
                continue
            key = _key(tree, where)
            if known := self._find(key, where.step):
                was = known.inodes.pop(base, None)
                if (inode and was) or not (inode or known.inodes):
                    self._end(key, known, None)
            if inode:
                self._track(tree, base, where, inode, now)
        self._has_scanned = True

    def sample(self, key: str, now: float) -> None:
        if (job := self.jobs.get(key)) is None:
            return
        self._changed.add(key)
        now = job.own_time(now)
        # Steps first: on v1 the job's kills are the sum of theirs.
        for cgroup in (*job.record.steps.values(), job.record.own):
            if not cgroup.is_announced and (key, cgroup.step) not in self._waiting:
                self._announce(key, cgroup, now)
            if not cgroup.is_announced:
                continue
            if (sample := job.sample(cgroup, now)) is None:
                self._end(key, cgroup, None)
            elif sample.populated is False and job.record.scheduler == "htcondor":
                # HTCondor can leave a slot's cgroup in place until the slot's next job.
                cgroup.is_final = True
                self._end(key, cgroup, now)
                empty = Cgroup(cgroup.folder, None, cgroup.created_epoch, cgroup.inodes)
                job.record = replace(job.record, job_id=None, uid=None, own=empty)
                self.jobs[key] = job
            else:
                self._say(sample)

    def _job(self, tree: Tree, key: str) -> Job | None:
        job = self.jobs.get(key)
        return job if job and job.record.tree == tree.name else None

    def _find(self, key: str, step: str | None) -> Cgroup | None:
        if (job := self.jobs.get(key)) is None:
            return None
        return job.record.steps.get(step) if step else job.record.own

    def _track(self, tree: Tree, base: str, where: Where, inode: int, now: float) -> Job | None:
        key = _key(tree, where)
        if key not in self.jobs:
            several = len({each.node for each in self.trees if each.scheduler == "slurm"}) > 1
            node = (
                (tree.node if several else None) or self._settings.name or tree.node or self._host
            )
            own = self._new_cgroup(key, where.job_folder, None, tree, base, now)
            record = Record(
                tree.name, tree.scheduler, node, self._boot_id, where.job_id, where.uid, own
            )
            record.boot_epoch = time.time() - uptime()
            self.jobs[key] = Job(record, tree, self._settings, self._processes)
        if (job := self._job(tree, key)) is None:
            return None
        cgroup = job.record.own
        if where.step:
            if base not in cgroup.inodes:
                cgroup.inodes[base] = files.inode(f"{base}/{cgroup.folder}")
            if where.step not in job.record.steps:
                folder = f"{where.job_folder}/step_{where.step}"
                step = self._new_cgroup(key, folder, where.step, tree, base, now)
                step.created_epoch = round(step.created_epoch + job.own_time(now) - now, 3)
                job.record.steps[where.step] = step
            cgroup = job.record.steps[where.step]
        if not where.within or inode:
            cgroup.inodes[base] = inode
        return job

    def _new_cgroup(
        self, key: str, folder: str, step: str | None, tree: Tree, base: str, now: float
    ) -> Cgroup:
        is_old = not self._has_scanned
        # The kernel forgets a folder's times when memory is short; its processes do not.
        pids = files.pids_beneath(f"{base}/{folder}")
        began = self._processes.earliest_start(pids, os.path.basename(folder)) if is_old else None
        created = min(now, files.made_at(f"{base}/{folder}") or now, began or now)
        wait = _WAIT_FOR_TASK_SECONDS if tree.scheduler == "slurm" else _WAIT_FOR_CONDOR_JOB_SECONDS
        self._waiting[key, step] = now + (0 if is_old else wait)
        self._ended.pop((key, step), None)
        return Cgroup(folder, step, round(created, 3), found_at_start_up=is_old)

    def _announce(self, key: str, cgroup: Cgroup, now: float) -> None:
        job = self.jobs[key]
        record = job.record
        self._waiting.pop((key, cgroup.step), None)
        if not record.own.is_announced:
            self._waiting.pop((key, None), None)
            job.identify()
            if record.job_id is None and record.scheduler == "htcondor":
                return
            record.job_id = record.job_id or os.path.basename(record.own.folder)
            self._say(job.start(record.own, now))
        if not cgroup.is_announced:
            self._say(job.start(cgroup, now))
        self._changed.add(key)

    def _end(self, key: str, cgroup: Cgroup, now: float | None) -> None:
        """Without `now`, it ended unseen: its last sample is the last that we know of it."""
        job = self.jobs[key]
        for step in list(job.record.steps.values()) if cgroup.step is None else ():
            self._end(key, step, now)
        if not cgroup.is_announced:
            self._announce(key, cgroup, now or cgroup.created_epoch)
        if cgroup.is_announced:
            self._say(job.end(cgroup, now or cgroup.last_epoch))
        if cgroup.step is None:
            del self.jobs[key]
        else:
            del job.record.steps[cgroup.step]
        self._changed.add(key)
        self._ended[key, cgroup.step] = None
        if len(self._ended) > _REMEMBERED_ENDS:
            del self._ended[next(iter(self._ended))]

    def _say(self, event: NodeEvent) -> None:
        settings = self._settings
        if isinstance(event, CgroupSample):
            is_wanted = settings.step_samples if event.step else settings.job_samples
        else:
            is_wanted = settings.step_events if event.step else settings.job_events
        if is_wanted:
            self._events.append(event)


def _key(tree: Tree, where: Where) -> str:
    return f"{tree.scheduler}/{tree.node or ''}/{where.job_folder.rpartition('/')[2]}"
