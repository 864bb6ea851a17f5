"""The request that a job should make. Nothing, where it is well sized or too little is known."""

import math
from typing import Any

_MIN_MEASURED_SECONDS = 10
# Only clear waste is worth a user's time.
_WASTEFUL_SHARE_OF_CORES = 0.65
_WASTEFUL_SHARE_OF_MEMORY = 0.4
_MIN_SPARE_BYTES = 1 << 30
_MEMORY_HEADROOM = 1.25
_MORE_AFTER_A_KILL = 1.5
# One busy thread reads a little above 1.
_CORE_TOLERANCE = 0.15
_MIB_STEP = 128


def _mib(count: float) -> int:
    return _MIB_STEP * math.ceil(count / (_MIB_STEP << 20))


def advise(
    scheduler: str,
    seconds: float,
    cores: int | None,
    needed_cores: float | None,
    held_bytes: int | None,
    peak_bytes: int | None,
    was_killed: bool,
) -> dict[str, Any] | None:
    """`peak_bytes` is without page cache, which the kernel gives up when it must."""
    is_condor, is_measured = scheduler == "htcondor", seconds >= _MIN_MEASURED_SECONDS
    request: dict[str, Any] = {}
    sentences = []
    if (
        is_measured
        and cores
        and needed_cores is not None
        and needed_cores <= _WASTEFUL_SHARE_OF_CORES * cores
    ):
        count = max(math.ceil(needed_cores - _CORE_TOLERANCE), 1)
        if count < cores:
            request["cores"] = count
            how = (
                f"request_cpus = {count}" if is_condor else f"--ntasks × --cpus-per-task = {count}"
            )
            sentences.append(
                f"It holds {cores} cores and uses {needed_cores:.1f}: ask for {count} ({how})."
            )
    why = None
    if held_bytes and was_killed:
        why, request["memory_mib"] = "It ran out of memory", _mib(_MORE_AFTER_A_KILL * held_bytes)
    elif (
        is_measured
        and held_bytes
        and peak_bytes
        and held_bytes - peak_bytes >= _MIN_SPARE_BYTES
        and peak_bytes <= _WASTEFUL_SHARE_OF_MEMORY * held_bytes
    ):
        why = f"It holds {held_bytes >> 20} MiB and has used {peak_bytes >> 20}"
        request["memory_mib"] = _mib(_MEMORY_HEADROOM * peak_bytes)
    if why:
        mib = request["memory_mib"]
        how = f"request_memory = {mib}" if is_condor else f"--mem={mib}M, shared among its nodes"
        sentences.append(f"{why}: ask for {mib} MiB ({how}).")
    return {"text": " ".join(sentences), **request} if sentences else None
