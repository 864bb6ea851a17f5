"""What only a job's processes can tell: its id, its user, its GPUs and when it began."""

import contextlib
import logging
import os
import pwd
import re
import stat
import time
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice

from jobtide.producers.node_watcher.files import read

log = logging.getLogger(__name__)

_MAX_PROCESSES = 20
_MAX_BYTES = 1 << 20
# slurmstepd: [42.batch]
_TITLE = re.compile(rb"slurmstepd: \[(\d+)\.")
_UID = re.compile(rb"^Uid:\s+(\d+)", re.MULTILINE)
_GLOBAL_JOB_ID = re.compile(rb'^GlobalJobId *= *"([^"\n]{1,1000})"', re.MULTILINE | re.IGNORECASE)


@cache
def _say_once(what: str) -> None:
    log.warning("without root, the watcher cannot see %s", what)


@lru_cache(maxsize=1024)
def user_name(uid: int | None) -> str | None:
    try:
        return None if uid is None else pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return None


class Processes:
    def __init__(self, root: str) -> None:
        self._root = root

    def boot_id(self) -> str:
        return read(f"{self._root}/sys/kernel/random/boot_id").decode().strip()

    def slurm_job_id(self, step_daemons: Iterable[int]) -> str | None:
        titles = (_TITLE.match(read(f"{self._root}/{pid}/cmdline")) for pid in step_daemons)
        return next((title[1].decode() for title in titles if title), None)

    def uid(self, pids: Iterable[int]) -> int | None:
        """That of a process that is not root's: the scheduler's own helpers are."""
        for pid in islice(pids, _MAX_PROCESSES):
            if (match := _UID.search(read(f"{self._root}/{pid}/status"))) and int(match[1]):
                return int(match[1])
        return None

    def gpus(self, pids: Iterable[int], of_job: bool) -> tuple[str, ...] | None:
        for pid in islice(pids, _MAX_PROCESSES):
            variables = self._environment(pid, "other users' GPUs")
            # A task that has yet to exec still shows slurmstepd's environment.
            if b"SLURM_JOB_ID" in variables:
                of_step = variables.get(b"SLURM_STEP_GPUS")
                named = variables.get(b"SLURM_JOB_GPUS", of_step) if of_job else of_step
                return tuple(re.findall(r"[\w-]{1,64}", (named or b"").decode("latin-1"))[:256])
        return None

    def condor_job_id(self, pids: Iterable[int]) -> str | None:
        for pid in islice(pids, _MAX_PROCESSES):
            variables = self._environment(pid, "which HTCondor job a cgroup holds")
            named = os.fsdecode(variables.get(b"_CONDOR_JOB_AD", b""))
            # Through the process's own root, since it may be in a container.
            paths = [f"{self._root}/{pid}/root{named}", named] if named.endswith("/.job.ad") else []
            for path in (*paths, f"{self._root}/{pid}/cwd/.job.ad"):
                if match := _GLOBAL_JOB_ID.search(_read_users_file(path)):
                    return match[1].decode(errors="replace")
        return None

    def earliest_start(self, pids: Iterable[int], folder_name: str) -> float | None:
        """The Unix time at which the oldest of the processes in that cgroup began."""
        ticks = [
            int(fields[19])
            for pid in islice(pids, _MAX_PROCESSES)
            # The ids mean other processes if we do not share the node's process namespace.
            if f"/{folder_name}".encode() in read(f"{self._root}/{pid}/cgroup")
            and len(fields := read(f"{self._root}/{pid}/stat").rpartition(b")")[2].split()) > 19
        ]
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return booted + min(ticks) / os.sysconf("SC_CLK_TCK") if ticks else None

    def _environment(self, pid: int, needed_for: str) -> dict[bytes, bytes]:
        try:
            with open(f"{self._root}/{pid}/environ", "rb") as file:
                entries = file.read(_MAX_BYTES).split(b"\0")
        except PermissionError:
            _say_once(needed_for)
            return {}
        except OSError:
            return {}
        return dict(entry.partition(b"=")[::2] for entry in entries)


def _read_users_file(path: str) -> bytes:
    """A job names this path, and could make it a pipe or a link."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                return file.read(_MAX_BYTES) or b""
    return b""
