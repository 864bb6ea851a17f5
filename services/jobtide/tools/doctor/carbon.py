"""Graphite: whether carbon's port is the right one, and whether it has stored a recent point."""

import contextlib
import http.client
import time
import urllib.request
from collections.abc import Iterator
from urllib.parse import urlencode

import msgspec

from jobtide.consumers.graphite_forwarder.carbon import Carbon
from jobtide.metrics.ascii_names import carbon_path, is_queryable
from jobtide.metrics.group_paths import OWN_PART, pool_path
from jobtide.metrics.paths import path_part
from jobtide.runtime.errors import OutageError
from jobtide.runtime.settings import Settings
from jobtide.tools.doctor.flow import is_empty, recent_point
from jobtide.tools.doctor.verdict import TIMEOUT_SECONDS, Verdict, recent_seconds, warning

# Longer than the finest step of any likely retention, so that an answer shows the step.
_MARGIN_SECONDS = 1800


class _Series(msgspec.Struct):
    """One series in an answer of the render API."""

    target: str
    datapoints: list[tuple[float | None, int]]

    def has_point_since(self, epoch: float) -> bool:
        """A point is stored at the start of its step."""
        times = [at for _, at in self.datapoints]
        step = times[1] - times[0] if len(times) > 1 else _MARGIN_SECONDS
        return any(value is not None and at + step > epoch for value, at in self.datapoints)


def check_port(settings: Settings) -> Iterator[Verdict]:
    address = settings.graphite.address
    assert address
    # Carbon drops a value that is not a number, so this makes no series.
    line = f"{settings.graphite.prefix}.{OWN_PART}.doctor nan {int(time.time())}\n"
    try:
        with contextlib.closing(Carbon(address, TIMEOUT_SECONDS)) as carbon:
            carbon.send(line.encode())
    except OutageError as error:
        advice = "Check graphite.address, which is the plain-text port, and that carbon runs."
        yield Verdict(str(error), advice)
        return
    fact = f"carbon at {address} takes plain text"
    if not settings.graphite.render_url:
        fact += "; set graphite.render_url to check that it stores the points"
    yield Verdict(fact)


def check_stored(settings: Settings) -> Iterator[Verdict]:
    url = settings.graphite.render_url
    assert url
    targets, since = _usual_series(settings), time.time() - recent_seconds(settings)
    if "bootstrap.servers" in settings.kafka:
        # The checks of Kafka tell why it cannot be read.
        with contextlib.suppress(OutageError):
            if point := recent_point(settings):
                targets, since = [_target(point.path, settings)], point.cycle
            elif is_empty(settings, "metrics"):
                stored_since(url, targets, since)
                yield warning(f"there is no point yet to read back from {url}", "Ask again later.")
                return
    try:
        # The point may still be on its way.
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (found := stored_since(url, targets, since)) and time.monotonic() < deadline:
            time.sleep(1)
    except OutageError as error:
        yield Verdict(str(error), "Check graphite.render_url: it is graphite-web's address.")
        return
    if found:
        yield Verdict(f"Graphite at {url} has a recent point of {found[0]}")
    else:
        yield Verdict(
            f"Graphite at {url} has no recent point of {' or '.join(targets)}",
            "Check that the forwarder runs, that graphite.address is this Graphite's carbon, "
            "and carbon's MAX_CREATES_PER_MINUTE.",
        )


def stored_since(url: str, targets: list[str], epoch: float) -> list[str]:
    """The series among the targets that have a point from then on. Raises OutageError."""
    query = {"target": targets, "from": int(epoch) - _MARGIN_SECONDS, "format": "json"}
    render = f"{url.rstrip('/').removesuffix('/render')}/render?{urlencode(query, doseq=True)}"
    try:
        with urllib.request.urlopen(render, timeout=TIMEOUT_SECONDS) as answer:
            found = msgspec.json.decode(answer.read(), type=list[_Series])
        return [series.target for series in found if series.has_point_since(epoch)]
    except OSError as error:
        reason = str(getattr(error, "reason", error))
    except (ValueError, msgspec.DecodeError, http.client.HTTPException):
        reason = "its answer is not the render API's"
    raise OutageError(f"Graphite at {url}: {reason}")


def _usual_series(settings: Settings) -> list[str]:
    """Targets for series that each cycle has."""
    prefix = _target(settings.graphite.prefix, settings)
    pools = [
        _target(pool_path("htcondor", path_part(pool.site), path_part(pool.label)), settings)
        for pool in settings.pools
    ]
    if pools and not settings.legacy:
        return [f"{prefix}.{pool}.slots.Busy" for pool in pools]
    return [f"{prefix}.condor.*.*.slots.Busy", f"{prefix}.{OWN_PART}.source.nodes.*.up"]


def _target(path: str, settings: Settings) -> str:
    """The path in carbon, with a wildcard for each part that a query cannot spell."""
    parts = carbon_path(path, settings.graphite.ascii_names).split(".")
    return ".".join(part if is_queryable(part) else "*" for part in parts)
