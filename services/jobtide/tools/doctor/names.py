"""The series that carbon stores and Graphite's queries cannot find."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from jobtide.bus.reader import Reader
from jobtide.events import Metric
from jobtide.metrics.ascii_names import is_queryable
from jobtide.metrics.group_paths import pool_path
from jobtide.metrics.legacy import rules_for
from jobtide.metrics.paths import path_part
from jobtide.runtime.errors import JobtideError, OutageError
from jobtide.runtime.settings import Settings
from jobtide.sources.selection import pool_source
from jobtide.tools.collect import evaluate, observe
from jobtide.tools.doctor.carbon import stored_since
from jobtide.tools.doctor.verdict import TIMEOUT_SECONDS, Level, Verdict, recent_seconds, skipped

_MAX_NAMED = 20
_REMEDY = "Set graphite.ascii_names = true, which gives these series new paths."


def check_names(settings: Settings) -> Iterator[Verdict]:
    graphite = settings.graphite
    if graphite.ascii_names:
        return
    paths = set(_configured_paths(settings))
    try:
        paths.update(_live_paths(settings))
    except JobtideError as error:
        yield skipped(f"whether Graphite can find the owners' and accounts' series: {error}")
    branches = unqueryable_branches(paths)
    if _takes_utf8(settings, paths):
        branches = [each for each in branches if not is_queryable(_only_ascii(each))]
    if not branches:
        return
    items = [f"{branch}.*" for branch in branches[:_MAX_NAMED]]
    if len(branches) > _MAX_NAMED:
        items.append(f"and {len(branches) - _MAX_NAMED} more")
    # Without a carbon, the points may be only for Prometheus.
    level = Level.FAIL if graphite.address or graphite.render_url else Level.WARN
    yield Verdict("Graphite's queries cannot find these series:", _REMEDY, level, tuple(items))


def unqueryable_branches(paths: Iterable[str]) -> list[str]:
    """For each part that a query cannot spell, a path up to it: the one with the most series."""
    counts: Counter[tuple[str, ...]] = Counter()
    for path in paths:
        parts = tuple(path.split("."))
        counts.update(parts[: n + 1] for n, part in enumerate(parts) if not is_queryable(part))
    by_part: dict[str, str] = {}
    for branch in sorted(counts, key=lambda each: (-counts[each], each)):
        by_part.setdefault(branch[-1], ".".join(branch))
    return sorted(by_part.values())


def _configured_paths(settings: Settings) -> Iterator[str]:
    nodes = settings.nodes
    pools = [("htcondor", pool.site, pool.label) for pool in settings.pools]
    if nodes.cluster:
        pools.append(("slurm", nodes.site or "default", nodes.cluster))
    yield settings.graphite.prefix
    for scheduler, site, pool in pools:
        yield f"{settings.graphite.prefix}.{pool_path(scheduler, path_part(site), path_part(pool))}"


def _live_paths(settings: Settings) -> Iterable[str]:
    """Recent paths from Kafka, or those of one poll if no Kafka is set. Raises JobtideError."""
    if "bootstrap.servers" in settings.kafka:
        since = time.time() - recent_seconds(settings)
        # A point's key is its path.
        with Reader(settings, "metrics", since=since, key=lambda k: not is_queryable(k)) as reader:
            return {event.path for event in reader.to_end() if isinstance(event, Metric)}
    if not settings.pools:
        return ()
    timeout = settings.condor.timeout_seconds or TIMEOUT_SECONDS
    settings = replace(settings, condor=replace(settings.condor, timeout_seconds=timeout))
    observed = observe(pool_source(settings, None), int(time.time()), settings)
    return evaluate(observed, rules_for(settings))[0]


def _only_ascii(text: str) -> str:
    return text.encode("ascii", "ignore").decode()


def _takes_utf8(settings: Settings, paths: Iterable[str]) -> bool:
    """Whether graphite-web finds a path outside ASCII, as it does with UTF8_METRICS."""
    samples = [path for path in paths if not path.isascii() and is_queryable(_only_ascii(path))]
    if samples and settings.graphite.render_url:
        since = time.time() - recent_seconds(settings)
        with contextlib.suppress(OutageError):  # `check_stored` tells of that
            return bool(stored_since(settings.graphite.render_url, [max(samples, key=len)], since))
    return False
