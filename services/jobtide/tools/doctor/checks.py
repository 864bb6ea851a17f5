"""Try every connection, topic and permission, and say what to mend. It changes nothing."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from jobtide.events import catalogue
from jobtide.runtime.errors import JobtideError, require_extra
from jobtide.runtime.settings import CARBON_PORT, Settings, split_address
from jobtide.tools.doctor.kafka import check_kafka
from jobtide.tools.doctor.verdict import Verdict, cannot_connect

Check = Callable[[], Iterator[Verdict]]


def examine(settings: Settings, services: Collection[str], extra: list[Check]) -> Iterator[Verdict]:
    checks: list[Check] = []
    if "bootstrap.servers" in settings.kafka:
        checks.append(partial(check_kafka, settings, services))
    if settings.pools and any(service.endswith("-poller") for service in services):
        checks.append(partial(_check_pools, settings, services))
    if settings.graphite.address and "graphite-forwarder" in services:
        checks.append(partial(_check_carbon, settings.graphite.address))
    if settings.registry.url:
        checks.append(partial(_check_registry, settings))
    with ThreadPoolExecutor(8) as threads:
        for verdicts in threads.map(_run, checks + extra):
            yield from verdicts


def _run(check: Check) -> list[Verdict]:
    verdicts: list[Verdict] = []
    try:
        for verdict in check():
            verdicts.append(verdict)
    except JobtideError as error:
        verdicts.append(Verdict(str(error), "Mend this first: the checks after it were not made."))
    return verdicts


def _check_pools(settings: Settings, services: Collection[str]) -> Iterator[Verdict]:
    require_extra("htcondor2", "condor")
    from jobtide.tools.doctor.condor import check_pools

    return check_pools(settings, "history-poller" in services)


def _check_carbon(address: str) -> Iterator[Verdict]:
    if reason := cannot_connect(*split_address(address, CARBON_PORT)):
        yield Verdict(
            f"carbon at {address}: {reason}", "Check graphite.address: it is the plain-text port."
        )
    else:
        yield Verdict(f"carbon at {address} takes connections")


def _check_registry(settings: Settings) -> Iterator[Verdict]:
    from jobtide.bus.registry import SiteRegistry

    registry = SiteRegistry(settings.registry)
    absent = [
        e for e in catalogue.BASE_IDS if not registry.look_up(e, catalogue.current_version(e))
    ]
    if absent:
        yield Verdict(
            f"the registry at {registry.url} lacks {', '.join(absent)}",
            "Run: jobtide schemas register",
        )
    else:
        yield Verdict(f"the registry at {registry.url} has every schema")
