"""`jobtide collect`: one cycle through the pipeline's rules, with no broker."""

import gc
import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from jobtide.events import Finding, FindingKind
from jobtide.metrics.ascii_names import carbon_path
from jobtide.metrics.join import Observed, join
from jobtide.metrics.legacy import LegacyRules, rules_for
from jobtide.metrics.paths import line, number
from jobtide.metrics.points import points, source_findings
from jobtide.metrics.rules import Rules
from jobtide.runtime.context import Options
from jobtide.runtime.services import POLLERS, SERVICES
from jobtide.runtime.settings import Settings
from jobtide.sources.condor.interface import AdSource
from jobtide.sources.selection import ad_source

if TYPE_CHECKING:
    from jobtide.bus.polls import Poll

log = logging.getLogger(__name__)

# Slots and jobs that disagree are everyday, and cron would mail each line. These are not.
_LOGGED_KINDS = (FindingKind.ODD_AD, FindingKind.OVERUSE, FindingKind.DUPLICATE_SLOT)
_LOGGED_OF_EACH_KIND = 3


def polls_for(settings: Settings, options: Options, as_diff: bool) -> list["Poll"]:
    """The poll of each poller that the settings and flags call for. Raises InputError."""
    polls = []
    has_files = bool(options.slots or options.jobs)
    if has_files or settings.demo or settings.pools or not settings.slurm.enabled:
        source = ad_source(settings, options)
        polls += [poll_of(poller, source, settings) for poller in POLLERS]
    # The simulated cluster has no part in a file's lines, or in a comparison with the old script.
    if settings.slurm.enabled or ("slurm" in settings.features and not (has_files or as_diff)):
        from jobtide.producers.slurm_poller.poller import SlurmPoller, cluster_names
        from jobtide.sources.slurm.choice import slurm_source

        site, cluster = cluster_names(settings, options.site)
        polls.append(SlurmPoller(slurm_source(settings), site, cluster).poll)
    return polls


def print_cycle(polls: Iterable["Poll"], cycle: int, settings: Settings, as_diff: bool) -> bool:
    """Poll once, and print the lines or how the legacy ones differ. False if a source failed."""
    # This short run makes no reference cycles, and looking for them would take a third of it.
    gc.disable()
    observed = _observe(polls, cycle)
    for finding in source_findings(observed.sources, cycle):
        log.warning("%s", finding.detail)
    if as_diff:
        old, new = (evaluate(observed, rules(settings))[0] for rules in (LegacyRules, Rules))
        lines = list(differences(old, new))
    else:
        values, findings = evaluate(observed, rules_for(settings))
        _log(findings)
        lines = [line(path, values[path], cycle) for path in sorted(values)]
    sys.stdout.buffer.write("".join(lines).encode())
    return not any(status.error for status in observed.sources)


def poll_of(poller: str, source: AdSource, settings: Settings) -> "Poll":
    """What the poller of that name does in each cycle."""
    factory = SERVICES[poller].poll_factory
    assert factory
    poll: Poll = resolve_name(factory)(source, settings)
    return poll


def observe(source: AdSource, cycle: int, settings: Settings) -> Observed:
    """One cycle of the HTCondor pollers."""
    return _observe([poll_of(poller, source, settings) for poller in POLLERS], cycle)


def _observe(polls: Iterable["Poll"], cycle: int) -> Observed:
    observed = Observed(cycle)
    for poll in polls:
        for status, events in poll(cycle, "collect"):
            observed.add(status, events)
    return observed


def evaluate(observed: Observed, rules: Rules) -> tuple[dict[str, float], list[Finding]]:
    """The cycle's values by their paths in carbon, and its findings."""
    joined = join(observed, rules)
    found = points(joined.sums, observed.sources, rules)
    ascii_names = rules.settings.graphite.ascii_names
    return {carbon_path(point.path, ascii_names): point.value for point in found}, joined.findings


def _log(findings: list[Finding]) -> None:
    counts: Counter[str] = Counter()
    for finding in findings:
        counts[finding.kind] += 1
        is_notable = finding.kind in _LOGGED_KINDS and counts[finding.kind] <= _LOGGED_OF_EACH_KIND
        level = logging.INFO if is_notable else logging.DEBUG
        log.log(level, "%s %s: %s", finding.kind, finding.job_id or finding.pool, finding.detail)


def differences(old: dict[str, float], new: dict[str, float]) -> Iterator[str]:
    """A line for each series that differs, and then one that counts them."""
    counts = dict.fromkeys(("changed", "added", "removed", "unchanged"), 0)
    for path in sorted(old.keys() | new.keys()):
        before, after = (number(each[path]) if path in each else "-" for each in (old, new))
        if before == after:
            counts["unchanged"] += 1
            continue
        change = "changed"
        if path not in old:
            change = "added"
        elif path not in new:
            change = "removed"
        counts[change] += 1
        yield f"{change:7} {path} {before} -> {after}\n"
    yield f"# legacy -> default: {', '.join(f'{n} {kind}' for kind, n in counts.items())}\n"
