"""An upgrade of the services that keep files: a release writes them, and today's code carries on.

The names of the files are spelt out here, since a service that looks elsewhere starts from nothing.
"""

import contextlib
import hashlib
import json
import re
import shutil
import sqlite3
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tests.released import current
from tests.released.inputs import GIB, MIB, T, finished_ad, job_id, log_entry
from tests.released.rig import Rig, refusing_address
from tests.support import json_lines
from tests.support.trees import place, v2, v2_step, write_tree

STORED = Path(__file__).with_name("stored")
SPOOL = STORED / "spool-2.sql"
CURSORS = STORED / "history-poller-1.json"
PROGRESS = {
    "jobs.log": STORED / "lifecycle-reporter-2.json",
    "a.dag.dagman.log": STORED / "lifecycle-reporter-2-dag.json",
}

# ---- The watcher's spool

_ROOT = "/sys/fs/cgroup"
_SLURM = "system.slice/slurmstepd.scope"
_UID = 54321


def _slurm_job(number, pid, cpu):
    job = f"{_SLURM}/job_{number}"
    figures = {"cpu": cpu, "pids": [pid], "limit": GIB}
    second_task = v2(f"{job}/step_0/user/task_1", **figures | {"rss": 2 * MIB})
    return v2_step(job, **figures) | second_task


def _condor_slot(number, pids, cpu):
    return v2(f"htcondor/condor_slot1_{number}@wn1", cpu=cpu, pids=pids)


def _write_node(rig, cgroups):
    """Process N is of HTCondor's job N, and process 9 of any Slurm job."""
    (rig.folder / "cgroup").mkdir()
    processes = {"sys/kernel/random/boot_id": "boot-1\n"}
    for pid in (1, 2, 3):
        processes[f"{pid}/cwd/.job.ad"] = f'GlobalJobId = "{job_id(pid)}"\n'
        processes[f"{pid}/status"] = f"Uid:\t{_UID}\n"
    processes["9/environ"] = "SLURM_JOB_ID=7\0SLURM_JOB_GPUS=0,1\0SLURM_STEP_GPUS=0\0"
    processes["9/status"] = f"Uid:\t{_UID}\n"
    write_tree(rig.folder / "proc", processes)
    write_tree(rig.folder / "cgroup", cgroups)


def _start_watcher(rig, *flags):
    environ = {"JOBTIDE_NODES_PROC_ROOT": str(rig.folder / "proc")}
    flags = ["--cgroup-root", rig.folder / "cgroup", "--node", "wn1", "--cluster", "hpc", *flags]
    return rig.serve("node-watcher", *flags, environ=environ)


def _spool(rig):
    return contextlib.closing(sqlite3.connect(rig.state / "node-watcher-wn1.db"))


def _saved(db):
    return {key: json.loads(value) for key, value in db.execute("SELECT * FROM state")}


def _relocate(db, old_root, new_root, inode_of, boot_epoch):
    """A spool names its cgroups by path and inode, and its clock by the time of the boot."""
    for key, job in _saved(db).items():
        job["boot_epoch"] = boot_epoch or job["boot_epoch"]
        for cgroup in (job["own"], *job["steps"].values()):
            bases = [base.replace(old_root, new_root) for base in cgroup["inodes"]]
            cgroup["inodes"] = {base: inode_of(Path(base, cgroup["folder"])) for base in bases}
        value = json.dumps(job, separators=(",", ":")).encode()
        db.execute("UPDATE state SET value = ? WHERE key = ?", (value, key))
    db.commit()


def _inode(path):
    return path.stat().st_ino if path.exists() else 1


def record_spool():
    """Kafka is away, so every event is still in the spool.

    Slurm's job 7 runs and has a step that is not yet announced, the tasks of job 8 have ended, and
    job 9 runs. Of HTCondor's slots, 1 has a job, 2 has none yet, and 3 has been emptied.
    """
    cgroups = _slurm_job(7, 9, 5) | _slurm_job(8, 9, 6) | _slurm_job(9, 9, 7)
    cgroups |= _condor_slot(1, [1], 8) | _condor_slot(2, [], 0) | _condor_slot(3, [3], 9)
    with Rig() as rig, refusing_address() as nowhere:
        root = rig.folder / "cgroup"
        _write_node(rig, cgroups)
        watcher = _start_watcher(rig, "--kafka", nowhere, "--interval", 0.4)

        def wait(probe):
            def saved():
                with _spool(rig) as db, contextlib.suppress(sqlite3.Error, KeyError):
                    return probe(_saved(db))

            rig.wait(saved, watcher)

        rig.wait((rig.state / "node-watcher-wn1.db-wal").exists, watcher)
        wait(lambda saved: saved["slurm//job_9"]["own"]["last"][0])
        step = f"{_SLURM}/job_8/step_0"
        write_tree(root, {f"{step}/user/task_{n}/cgroup.procs": "" for n in (0, 1)})
        write_tree(root, {f"{step}/cgroup.events": "populated 0\n"} | _condor_slot(3, [], 9))
        wait(lambda saved: saved["slurm//job_8"]["own"]["is_final"])
        wait(lambda saved: saved["htcondor//condor_slot1_3@wn1"]["job_id"] is None)
        step = f"{_SLURM}/job_7/step_1"
        place(root, step, v2(step, cpu=1))
        wait(lambda saved: not saved["slurm//job_7"]["steps"]["1"]["is_announced"])
        watcher.kill()
        watcher.wait()
        with _spool(rig) as db:
            assert not _saved(db)["slurm//job_7"]["steps"]["1"]["is_announced"]
            _relocate(db, str(root), _ROOT, lambda path: 1, None)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            SPOOL.write_text("\n".join([*db.iterdump(), f"PRAGMA user_version = {version};\n"]))


def _resume_watcher(sample, cgroups, count):
    """Watch until Kafka has what was spooled, and `count` more events."""
    with Rig() as rig:
        _write_node(rig, cgroups)
        with _spool(rig) as db:
            db.executescript(sample.read_text())
            spooled = [value for (value,) in db.execute("SELECT value FROM outbox ORDER BY id")]
            booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
            _relocate(db, _ROOT, str(rig.folder / "cgroup"), _inode, booted)
        watcher = _start_watcher(rig)
        rig.wait(lambda: rig.end("cgroups") >= len(spooled) + count, watcher)
        health = rig.health()
        rig.stop(watcher)
        messages = rig.messages("cgroups")
        return SimpleNamespace(
            spooled=spooled, messages=[(m.value(), m.headers()) for m in messages], health=health
        )


@cache
def resumed_watcher():
    """Slurm's jobs 8 and 9 went while no watcher ran, and HTCondor's slot 2 got its job."""
    cgroups = _slurm_job(7, 9, 50) | v2(f"{_SLURM}/job_7/step_1", cpu=10)
    cgroups |= _condor_slot(1, [1], 80) | _condor_slot(2, [2], 20) | _condor_slot(3, [], 9)
    # Four ends come at once, and the rest of the first sweep before the watcher stops.
    return _resume_watcher(SPOOL, cgroups, 5)


def resumed_watcher_after_a_reboot():
    return _resume_watcher(STORED / "spool-1.sql", {}, 2)


# ---- The history poller's cursors

_CURSORS_NAME = "jobtide.history-poller.json"


def _histories(**numbers):
    return {
        f"{name}.example.org": each and [finished_ad(n, f"{name}.example.org") for n in each]
        for name, each in numbers.items()
    }


def record_cursors():
    with Rig(history_backfill_days=1) as rig, mock.patch("time.time", return_value=T):
        histories = _histories(down=None, ap1=[3, 2, 1], young=[1], rotated=[2, 1])
        current.poll_history_once(histories, rig.environ)
        shutil.copy(rig.state / _CURSORS_NAME, CURSORS)


@cache
def resumed_history_poller(label=""):
    name = f"jobtide.history-poller%3A{label}.json" if label else _CURSORS_NAME
    histories = _histories(down=[2, 1], ap1=[5, 4, 3, 2, 1], young=[2, 1], rotated=[9, 8])
    with Rig(history_backfill_days=1, condor_label=label) as rig:
        shutil.copy(CURSORS, rig.state / name)
        current.poll_history_once(histories, rig.environ)
        return SimpleNamespace(finished=rig.events("FinishedJob"), findings=rig.events("Finding"))


# ---- The lifecycle reporter's progress

# Each log's entries as (code, cluster): those that the release read, and those that follow.
_LOGS = {
    "jobs.log": (
        [(0, 1), (1, 1), (4, 1), (1, 1), (0, 2), (1, 2), (5, 2), (0, 3), (12, 3)],
        [(5, 1), (16, 2), (12, 3), (13, 3), (1, 4)],
    ),
    "a.dag.dagman.log": ([(0, 10), (1, 10)], [(5, 10)]),
}


def _log_text(entries):
    return "".join(log_entry(*entry, second=min(5 * n, 59)) for n, entry in enumerate(entries))


def _progress_file(rig, log):
    name = hashlib.sha256(bytes(rig.folder / log)).hexdigest()[:12]
    return rig.state / f"jobtide.lifecycle-reporter-{name}.json"


def record_progress():
    with Rig() as rig:
        for log, (entries, _) in _LOGS.items():
            (rig.folder / log).write_text(_log_text(entries))
            rig.run("lifecycle-reporter", "--once", "--log", rig.folder / log)
            # The inode only tells apart files with the same content.
            text = re.sub(r'"inode":\d+', '"inode":1', _progress_file(rig, log).read_text())
            PROGRESS[log].write_text(text)


@cache
def resumed_reporter():
    """The events of each log, by its name."""
    logs = {log: (PROGRESS[log], _log_text(old + new)) for log, (old, new) in _LOGS.items()}
    first = STORED / "lifecycle-reporter-1.json"
    logs["first.log"] = first, "".join(log_entry(code, 1) for code in (0, 1, 5))
    logs["replaced.log"] = first, log_entry(0, 30) + "999 is no event\n...\n"
    with Rig() as rig:
        # Without a setting, systemd's variable and then XDG's say where state is kept.
        unset = {"JOBTIDE_STATE_DIRECTORY": "", "STATE_DIRECTORY": ""}
        environs = {
            "first.log": unset | {"STATE_DIRECTORY": str(rig.state)},
            "replaced.log": unset | {"XDG_STATE_HOME": str(rig.folder)},
        }
        events = {}
        for log, (sample, text) in logs.items():
            (rig.folder / log).write_text(text)
            shutil.copy(sample, _progress_file(rig, log))
            before = rig.end("lifecycle")
            flags = ["--once", "--log", rig.folder / log]
            rig.run("lifecycle-reporter", *flags, environ=environs.get(log))
            names = ("TaskMeta", "JobMeta", "JobStatus")
            events[log] = [event for name in names for event in rig.events(name, before)]
        return SimpleNamespace(
            events=events,
            findings=rig.events("Finding"),
            progress=json_lines(rig.run("progress", "--json")),
        )
