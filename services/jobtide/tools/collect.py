"""`jobtide collect`: one cycle through the pipeline's rules, with no broker."""

import gc
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from jobtide.cli.options import SOURCE, options, settings_from
from jobtide.events import Finding, FindingKind
from jobtide.metrics.join import Observed, join
from jobtide.metrics.legacy import LegacyRules, rules_for
from jobtide.metrics.paths import line, number
from jobtide.metrics.points import points, source_findings
from jobtide.metrics.rules import Rules
from jobtide.runtime.settings import POLLERS, Settings
from jobtide.sources.condor.interface import AdSource
from jobtide.sources.selection import ad_source, poll_of

log = logging.getLogger(__name__)


@click.command()
@options(*SOURCE, "now", "legacy")
@click.option("--diff", is_flag=True, help="Show what the corrected rules change.")
def collect(
    slots: Path | None, jobs: Path | None, now: int | None, diff: bool, **flags: Any
) -> int:
    """Poll once and print Graphite lines."""
    settings = settings_from(flags)
    source = ad_source(settings, flags, slots, jobs)
    # A short run that makes no cycles: collecting them would take a third of its time.
    gc.disable()
    observed = observe(source, now or int(time.time()), settings)
    for finding in source_findings(observed.sources, observed.cycle):
        log.warning("%s", finding.detail)
    if diff:
        old, new = (evaluate(observed, rules(settings))[0] for rules in (LegacyRules, Rules))
        lines = list(differences(old, new))
    else:
        values, findings = evaluate(observed, rules_for(settings))
        _log(findings)
        lines = [line(path, values[path], observed.cycle) for path in sorted(values)]
    sys.stdout.buffer.write("".join(lines).encode())
    return int(any(status.error for status in observed.sources))


def observe(source: AdSource, cycle: int, settings: Settings) -> Observed:
    observed = Observed(cycle)
    for poller in POLLERS:
        for status, events in poll_of(poller, source, settings)(cycle, "collect"):
            observed.add(status, events)
    return observed


def evaluate(observed: Observed, rules: Rules) -> tuple[dict[str, float], list[Finding]]:
    joined = join(observed, rules)
    found = points(joined.sums, observed.sources, rules)
    return {point.path: point.value for point in found}, joined.findings


def _log(findings: list[Finding]) -> None:
    """Slots and jobs that disagree are everyday, and cron would mail each line."""
    shown: Counter[str] = Counter()
    for finding in findings:
        shown[finding.kind] += 1
        is_news = (
            finding.kind in (FindingKind.ODD_AD, FindingKind.OVERUSE, FindingKind.DUPLICATE_SLOT)
            and shown[finding.kind] <= 3
        )
        level = logging.INFO if is_news else logging.DEBUG
        log.log(level, "%s %s: %s", finding.kind, finding.job_id or finding.pool, finding.detail)


def differences(old: dict[str, float], new: dict[str, float]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for path in sorted(old.keys() | new.keys()):
        before, after = (number(each[path]) if path in each else "-" for each in (old, new))
        change = "added" if path not in old else "removed" if path not in new else "changed"
        counts["unchanged" if before == after else change] += 1
        if before != after:
            yield f"{change:7} {path} {before} -> {after}\n"
    kinds = ("changed", "added", "removed", "unchanged")
    yield f"# legacy -> default: {', '.join(f'{counts[kind]} {kind}' for kind in kinds)}\n"
