"""Choosing the checks that the services need, and running them. They change nothing."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from jobtide.events import catalogue
from jobtide.runtime.errors import InputError, JobtideError, require_extra
from jobtide.runtime.services import SERVICES
from jobtide.runtime.settings import CARBON_PORT, Settings, split_address
from jobtide.tools.doctor.kafka import check_kafka
from jobtide.tools.doctor.node import check_cgroups, check_state
from jobtide.tools.doctor.verdict import Verdict, cannot_connect

Probe = Callable[[], Iterator[Verdict]]

_NO_KAFKA = Verdict("no Kafka is set", "Give --kafka, or set it in [kafka].")


def print_verdicts(settings: Settings, names: Collection[str]) -> int:
    """Check for the named services, else for the central ones. Returns how many checks failed."""
    if not (names or settings.pools or settings.kafka or settings.graphite.address):
        raise InputError("nothing to check: give --config, --kafka, --pool or --graphite")
    problems = 0
    with ThreadPoolExecutor(8) as threads:
        for verdicts in threads.map(_run, _probes(settings, names)):
            for fact, remedy in verdicts:
                problems += remedy is not None
                print(f"FAIL  {fact}\n      {remedy}" if remedy else f"ok    {fact}", flush=True)
    print(f"{problems} problem{'s' if problems > 1 else ''}" if problems else "all is well")
    return problems


def _probes(settings: Settings, names: Collection[str]) -> Iterator[Probe]:
    named = [SERVICES[name] for name in names]
    services = named or [service for service in SERVICES.values() if service.is_central]
    wanted = {check for service in services for check in service.checks}
    has_kafka = "bootstrap.servers" in settings.kafka
    if has_kafka:
        yield partial(check_kafka, settings, services)
    if settings.pools and "pools" in wanted:
        yield partial(_check_pools, settings, "history" in wanted)
    if settings.graphite.address and "carbon" in wanted:
        yield partial(_check_carbon, settings.graphite.address)
    if settings.registry.url:
        yield partial(_check_registry, settings)
    # Unless a service is named, this may not be the machine on which it runs.
    if not named:
        return
    if "cgroups" in wanted:
        yield partial(check_cgroups, settings)
    if "state" in wanted:
        yield partial(check_state, settings)
    if not has_kafka:
        yield lambda: iter([_NO_KAFKA])


def _run(probe: Probe) -> list[Verdict]:
    verdicts: list[Verdict] = []
    try:
        for verdict in probe():
            verdicts.append(verdict)
    except JobtideError as error:
        verdicts.append(Verdict(str(error), "Fix this first: the checks after it were not made."))
    return verdicts


def _check_pools(settings: Settings, with_history: bool) -> Iterator[Verdict]:
    require_extra("htcondor2", "condor")
    from jobtide.tools.doctor.condor import check_pools

    return check_pools(settings, with_history)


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
