"""The rules that suggest a better request for cores and memory."""

import math

from msgspec import Struct

_MIN_MEASURED_SECONDS = 10
# Only clear waste is worth a user's time.
_WASTEFUL_SHARE_OF_CORES = 0.65
_WASTEFUL_SHARE_OF_MEMORY = 0.4
_MIN_SPARE_BYTES = 1 << 30
_MEMORY_HEADROOM = 1.25
_GROWTH_AFTER_OOM_KILL = 1.5
# One busy thread reads a little above 1.
_CORE_TOLERANCE = 0.15
_MIB_STEP = 128


class ResourceUse(Struct, frozen=True, kw_only=True):
    """What a job holds and uses: the evidence that advice rests on."""

    scheduler: str
    measured_seconds: float
    held_cores: int | None
    needed_cores: float | None
    held_bytes: int | None
    # Without page cache, which the kernel reclaims when it must.
    peak_bytes: int | None
    was_oom_killed: bool


class Advice(Struct, frozen=True, omit_defaults=True):
    """The request that a job should make. What need not change is left out of its JSON."""

    text: str
    cores: int | None = None
    memory_mib: int | None = None


def advise(use: ResourceUse) -> Advice | None:
    """Advice on cores, memory or both. None if the job is well sized or too little is known."""
    on_cores, on_memory = _advise_on_cores(use), _advise_on_memory(use)
    if on_cores and on_memory:
        return Advice(f"{on_cores.text} {on_memory.text}", on_cores.cores, on_memory.memory_mib)
    return on_cores or on_memory


def _advise_on_cores(use: ResourceUse) -> Advice | None:
    held, needed = use.held_cores, use.needed_cores
    if not held or needed is None:
        return None
    is_wasteful = needed <= _WASTEFUL_SHARE_OF_CORES * held
    if not (is_wasteful and _is_measured(use)):
        return None
    cores = max(math.ceil(needed - _CORE_TOLERANCE), 1)
    if cores >= held:
        return None
    setting = "request_cpus" if use.scheduler == "htcondor" else "--ntasks × --cpus-per-task"
    text = f"It holds {held} cores and uses {needed:.1f}: ask for {cores} ({setting} = {cores})."
    return Advice(text, cores=cores)


def _advise_on_memory(use: ResourceUse) -> Advice | None:
    held, peak = use.held_bytes, use.peak_bytes
    if not held:
        return None
    if use.was_oom_killed:
        return _memory_advice(use.scheduler, "It ran out of memory", _GROWTH_AFTER_OOM_KILL * held)
    if not peak:
        return None
    is_wasteful = held - peak >= _MIN_SPARE_BYTES and peak <= _WASTEFUL_SHARE_OF_MEMORY * held
    if not (is_wasteful and _is_measured(use)):
        return None
    reason = f"It holds {held >> 20} MiB and has used {peak >> 20}"
    return _memory_advice(use.scheduler, reason, _MEMORY_HEADROOM * peak)


def _memory_advice(scheduler: str, reason: str, needed_bytes: float) -> Advice:
    mib = _MIB_STEP * math.ceil(needed_bytes / (_MIB_STEP << 20))
    if scheduler == "htcondor":
        setting = f"request_memory = {mib}"
    else:
        setting = f"--mem={mib}M, shared among its nodes"
    return Advice(f"{reason}: ask for {mib} MiB ({setting}).", memory_mib=mib)


def _is_measured(use: ResourceUse) -> bool:
    return use.measured_seconds >= _MIN_MEASURED_SECONDS
