"""Looking up host names, under a deadline, since a name server can hang like any daemon."""

import socket
from collections.abc import Iterable
from functools import partial

from jobtide.sources.condor.deadlines import call_each


def look_up(names: Iterable[str], parallel: int, seconds: float) -> dict[str, list[str]]:
    """The IP addresses of those of the names that resolve within the time."""
    calls = [(name, partial(_ip_addresses, name)) for name in names]
    outcomes = call_each(calls, parallel, seconds, seconds)
    return {name: outcome.result for name, outcome in outcomes if outcome.result}


def _ip_addresses(name: str) -> list[str]:
    return [str(address[0]) for *_, address in socket.getaddrinfo(name, None)]
