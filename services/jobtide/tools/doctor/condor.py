"""HTCondor: each collector and schedd, and the tokens for them."""

import base64
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from jobtide.runtime.settings import Pool, Settings, split_address
from jobtide.sources.condor.addresses import COLLECTOR_PORT
from jobtide.sources.condor.ads import Ad
from jobtide.sources.condor.bindings import ScheddAd
from jobtide.sources.condor.interface import HistoryRequest, Query
from jobtide.sources.condor.live import LiveSource
from jobtide.tools.doctor.verdict import TIMEOUT_SECONDS, Verdict, cannot_connect, warning


def check_pools(settings: Settings, with_history: bool) -> Iterator[Verdict]:
    condor = replace(
        settings.condor, timeout_seconds=settings.condor.timeout_seconds or TIMEOUT_SECONDS
    )
    # One by one: a dead stand-by would otherwise go unnoticed until it is needed.
    each = {
        replace(p, collector=at, name=None): None for p in settings.pools for at in p.collectors
    }
    source = LiveSource(
        replace(settings, condor=condor, pools=tuple({p.label: p for p in each}.values()))
    )
    polled = {pool.label for pool in each}
    is_any_up = False
    without_schedds: list[str] = []
    has_flocking = False
    for answer in source.ask_collectors(Query(ScheddAd), 0):
        if answer.error:
            yield _failed_collector(answer.pool, answer.error)
            continue
        is_any_up = True
        if answer.ads:
            yield Verdict(f"collector {answer.name} lists {len(answer.ads)} schedds")
        else:
            without_schedds.append(answer.name)
    for schedd in source.ask_schedds(Query(Ad, "false"), 0) if is_any_up else ():
        if schedd.kind != "schedd":
            continue
        has_flocking |= schedd.pool.label not in polled
        error = schedd.error
        if with_history and not error:
            nothing = HistoryRequest(stop_at_epoch=2 * int(time.time()))
            error = source.read_history(schedd.name, Query(Ad), nothing, TIMEOUT_SECONDS).error
        if not error and schedd.pool.label not in polled:
            yield Verdict(
                f"schedd {schedd.name} answers; it flocks here from {schedd.pool.label}, "
                "so its queue has no series"
            )
        elif not error:
            yield Verdict(f"schedd {schedd.name} answers")
        elif re.search("AUTHENTICATE|DENIED", error):
            remedy = _token_remedy(source.token_pool(schedd.name))
            yield Verdict(f"schedd {schedd.name} refuses us: {error[:200]}", remedy)
        else:
            remedy = "Check that it runs, and that this host can reach its address."
            yield Verdict(f"schedd {schedd.name}: {error}", remedy)
    for name in without_schedds:
        fact = f"collector {name} lists 0 schedds"
        if has_flocking:
            yield warning(fact, "That is right only if all its jobs flock there.")
        else:
            yield Verdict(
                f"{fact}, so no job is seen",
                "Check that it is the pool's central manager, and that the schedds report to it.",
            )


def _failed_collector(pool: Pool, error: str) -> Verdict:
    """The bindings say the same of a collector that is down and of one that refuses us."""
    name = f"collector {pool.label}"
    try:
        reason = cannot_connect(
            *split_address(pool.label.strip("<>").partition("?")[0], COLLECTOR_PORT)
        )
    except ValueError as wrong:
        reason = str(wrong)
    if reason:
        return Verdict(f"{name}: {reason}", "Check its address, and that it runs.")
    if "no answer within" in error:
        return Verdict(f"{name} takes connections but does not answer", "See its CollectorLog.")
    return Verdict(f"{name} is up, but refuses our query", _token_remedy(pool))


def _token_remedy(pool: Pool) -> str:
    new = "Make one with: condor_token_create -identity USER -authz READ"
    if not pool.token_directory:
        return (
            f"It wants a token, or this host in ALLOW_READ: set the pool's token_directory. {new}"
        )
    try:
        texts = [
            file.read_text(errors="replace")
            for file in Path(pool.token_directory).iterdir()
            if file.is_file()
        ]
    except OSError as error:
        return f"Its token cannot be read: {error.filename}: {error.strerror}."
    expiries = [
        _expiry(claims) for text in texts for claims in re.findall(r"eyJ[\w-]+\.([\w-]+)\.", text)
    ]
    if not expiries:
        return f"There is no token in {pool.token_directory}. {new}"
    if max(expiries) < time.time():
        return f"The token in {pool.token_directory} has expired. {new}"
    why = "it is another pool's, or its user is not in ALLOW_READ"
    return f"The token in {pool.token_directory} is refused: {why}. {new}"


def _expiry(claims: str) -> float:
    try:
        return float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", "inf"))
    except (ValueError, TypeError, AttributeError):
        return float("inf")
