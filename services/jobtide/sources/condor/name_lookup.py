"""Looking up host names, under a deadline, since a name server can hang like any daemon."""

import socket
from collections.abc import Iterable
from functools import partial

from jobtide.sources.condor.deadlines import call_each
from jobtide.sources.condor.turns import Turns


def look_up(names: Iterable[str], parallel: int, seconds: float) -> dict[str, list[str]]:
    """The IP addresses of each name for which there is an answer in time. It may be none."""
    calls = [(name, partial(_ip_addresses, name)) for name in names]
    outcomes = call_each(calls, Turns(parallel, seconds / 4), seconds, seconds)
    return {name: outcome.result for name, outcome in outcomes if outcome.result is not None}


def _ip_addresses(name: str) -> list[str]:
    try:
        return [str(address[0]) for *_, address in socket.getaddrinfo(name, None)]
    except socket.gaierror as error:
        if error.errno == socket.EAI_AGAIN:
            raise
        return []
