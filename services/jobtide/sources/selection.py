"""SOURCE: where a command's ads come from."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jobtide.runtime.errors import InputError, require_extra
from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor.interface import AdSource

if TYPE_CHECKING:
    from jobtide.bus.polls import Poll
    from jobtide.sources.condor.live import LiveSource
    from jobtide.sources.simulator.source import SimulatedSource


def ad_source(
    settings: Settings, flags: dict[str, Any], slots: Path | None = None, jobs: Path | None = None
) -> AdSource:
    if slots or jobs:
        from jobtide.sources.condor.files import FileSource

        if len(settings.pools) > 1:
            raise InputError("several pools are configured: say with --pool which the files are of")
        return FileSource(pool_of_files(settings, flags), slots, jobs)
    return pool_source(settings, flags)


def pool_of_files(settings: Settings, flags: dict[str, Any]) -> Pool:
    return settings.pools[0] if settings.pools else Pool(collector="local", **_site(flags))


def _site(flags: dict[str, Any]) -> dict[str, Any]:
    return {"site": flags["site"]} if flags.get("site") else {}


def pool_source(settings: Settings, flags: dict[str, Any]) -> "LiveSource | SimulatedSource":
    if settings.demo:
        from msgspec.structs import replace

        from jobtide.sources.simulator.source import DEMO_POOL, SimulatedSource

        return SimulatedSource(pool=replace(DEMO_POOL, **_site(flags)))
    if not settings.pools:
        raise InputError("no pool is set: give --pool HOST, --slots FILE, --demo or [[pools]]")
    require_extra("htcondor2", "condor")
    from jobtide.sources.condor.live import LiveSource

    return LiveSource(settings)


def poll_of(poller: str, source: AdSource, settings: Settings) -> "Poll":
    if poller == "slot-poller":
        from jobtide.producers.slot_poller.poller import poll as poll_slots

        return partial(poll_slots, source)
    from jobtide.producers.job_poller.poller import JobPoller

    return JobPoller(source, 0 if settings.legacy else settings.queue.every_cycles).poll
