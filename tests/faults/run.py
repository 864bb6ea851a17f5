"""One run: start, break things, let the pipeline recover, and judge what it wrote."""

import math
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from random import Random

from tests.faults.faults import Faults
from tests.faults.judge import Judge
from tests.faults.messages import MESSAGES
from tests.faults.nodes import SlurmLoad
from tests.faults.oracle import simulated_load
from tests.faults.plan import LASTING
from tests.faults.points import marks_of_whole
from tests.faults.recovery import Viewer, resumed
from tests.faults.rig import Rig
from tests.faults.tap import Tap
from tests.faults.vitals import Vitals
from tests.support import eventually

# How long the next wave waits for points to resume, and for a fault to be reported.
_PATIENCE_SECONDS = 60


@contextmanager
def repeating(action, pause):
    stop = threading.Event()

    def repeat():
        while not stop.wait(pause):
            action()

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        done.result()


def run(folder, servers, waves, seed, plant=False, say=print, stop=None):
    """Once the event `stop` is set, no further wave begins."""
    with ExitStack() as stack:
        rig = stack.enter_context(closing(Rig(folder, servers, plant)))
        real_loads = rig.pool.loads()
        rig.start_all()
        tap = stack.enter_context(closing(Tap(rig.deployment.settings)))
        stack.enter_context(repeating(tap.advance, 0.01))
        slurm, vitals = SlurmLoad(rig.nodes, Random(seed), tap.was_sampled), Vitals(rig)
        marks = marks_of_whole([simulated_load(0), *real_loads])
        injector = _Injector(rig, tap, Viewer(rig, marks), say)
        first = None
        try:
            with (
                repeating(slurm.advance, 0.2),
                repeating(rig.pool.end_jobs, 2),
                repeating(vitals.advance, 1),
            ):
                first = injector.first_whole_cycle(slurm)
                injector.inject_all(waves, stop or threading.Event())
        except Exception:
            if first is None:
                raise
            # What has happened so far can still be judged.
            injector.problems.append(f"the run itself failed: {traceback.format_exc()}")
        say("judging")
        last = max(injector.viewer.seen)
        slurm.burst_all()
        # If they are not, the check of the jobs says which.
        _comes_true(slurm.are_all_sampled, _PATIENCE_SECONDS)
        slurm.end_all()
        judge = Judge(rig, tap, range(first, last + 1), injector.done, slurm.allocations)
        outcome = judge.outcome(real_loads, marks, vitals, injector.viewer)
        if injector.problems:
            outcome.problems["faults"] = injector.problems
        return outcome


class _Injector:
    def __init__(self, rig, tap, viewer, say):
        self.viewer = viewer
        self.done = []
        self.problems = []
        self._rig, self._tap, self._say = rig, tap, say
        self._faults = Faults(rig, tap)

    def first_whole_cycle(self, slurm):
        # Until its watcher has started, a job is unknown and not silent.
        eventually(slurm.are_all_sampled, 180)
        watched = time.time()
        assert self.wait_for_points(watched, 180), "no whole cycle comes before any fault"
        return min(cycle for cycle in self.viewer.seen if cycle >= watched)

    def inject_all(self, waves, stop):
        for wave in waves:
            if stop.is_set():
                self.problems.append(f"it was told to stop after {len(self.done)} faults")
                return
            if not self.inject(wave):
                return

    def wait_for_points(self, after, seconds=_PATIENCE_SECONDS):
        def have_resumed():
            self.viewer.advance()
            return resumed(self.viewer.seen, after) < math.inf

        return _comes_true(have_resumed, seconds)

    def inject(self, wave):
        """Returns when points have resumed, or False if they do not."""
        start = time.time()
        with ThreadPoolExecutor(len(wave)) as threads:
            running = [(fault, threads.submit(self._act, fault, start)) for fault in wave]
            reports = [(fault, each.result()) for fault, each in running if fault.target]
            with repeating(self.viewer.advance, 0.25):
                for _, each in running:
                    each.result()
        self.done += wave
        ended = max(fault.ended for fault in wave)
        mended = max((fault.ended for fault in wave if fault.target), default=ended)
        if not self.wait_for_points(ended):
            self.problems.append(f"{ended:.1f}: no whole cycle follows, so the run ends here")
            return False
        delay = resumed(self.viewer.seen, mended) - mended
        self._say(f"{time.time():.1f} {len(self.done)} faults; points resumed in {delay:.1f} s")
        for fault, is_reported in reports:
            if is_reported and not _comes_true(is_reported, _PATIENCE_SECONDS):
                self.problems.append(f"{fault.began:.1f}: nothing reports: {fault.kind}")
        # Or the next fault of one broker would be that of two.
        eventually(self._rig.kafka.is_in_sync)
        return True

    def _act(self, fault, start):
        time.sleep(max(start + fault.offset - time.time(), 0))
        fault.began = time.time()
        is_reported = None
        try:
            if fault.target:
                is_reported = LASTING[fault.kind].act(self._faults, fault)
            else:
                MESSAGES[fault.kind](self._tap, fault.random)
        except Exception as error:  # the other checks still have much to tell
            self.problems.append(f"{fault.began:.1f}: cannot {fault.kind}: {error!r}")
        fault.ended = time.time()
        with open(self._rig.deployment.folder / "faults.txt", "a") as log:
            print(f"{fault.began:.1f} {fault.ended:.1f} {fault.kind}: {fault.target}", file=log)
        return is_reported


def _comes_true(probe, seconds):
    deadline = time.monotonic() + seconds
    while not probe():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True
