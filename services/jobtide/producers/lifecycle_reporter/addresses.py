"""The host in each form of address that HTCondor writes into a job event log."""

import re
from urllib.parse import unquote

from jobtide.producers.lifecycle_reporter.entries import LogEntry

# What a parallel job's execute event has in place of an address.
PARALLEL_JOB = "MPI_job"
_NOOP_NODE = "<dummy-submit-for-noop-job>"
# The job router writes the id of the job's routed copy.
_JOB_ID = re.compile(r"\d+\.\d+")
# [SCHEME://][USER@]HOST[:PORT][/PATH], where an IPv6 host is in brackets.
_ENDPOINT = re.compile(r"(?:\w+://)?(?:[^/]*@)?(?:\[([^\]]+)\]|([^:/]+))")


def execute_host(entry: LogEntry) -> str | None:
    """The node of an execute event. The slot's name is best, since it survives NAT and CCB."""
    _, at, host = (entry.slot_name or "").rpartition("@")
    return host if at and host else host_of(entry.address)


def host_of(address: str | None) -> str | None:
    """The host's name if the address has it, else its IP address. None if it names no host."""
    if not address or address in (PARALLEL_JOB, _NOOP_NODE) or _JOB_ID.fullmatch(address):
        return None
    if address.startswith("<"):
        return _sinful_host(address[1:].partition(">")[0])
    if address.startswith("{"):
        # A list of routes: {[ p="primary"; a="192.0.2.7"; port=9618; alias="wn7"; ], ...}
        match = re.search(r'\balias="([^"]+)"', address) or re.search(r'\ba="([^"]+)"', address)
        return match[1] if match else None
    if " " in address:
        return _grid_host(address.split())
    return _endpoint_host(address)


def _sinful_host(sinful: str) -> str | None:
    """HOST:PORT?NAME=VALUE&..., where CCBID and PrivAddr hold other addresses, percent-encoded."""
    endpoint, _, query = sinful.partition("?")
    parameters = dict(pair.partition("=")[::2] for pair in re.split("[&;]", query))
    if alias := parameters.get("alias"):
        return unquote(alias)
    # addrs=192.0.2.7-9618+[2001-db8--7]-9618 has a dash for each colon.
    first_listed = parameters.get("addrs", "").partition("+")[0].replace("-", ":")
    return _endpoint_host(endpoint or first_listed)


def _grid_host(words: list[str]) -> str | None:
    """A GridResource: `condor SCHEDD POOL`, `arc URL`, `batch slurm [USER@HOST]` and so on."""
    kind, *arguments = words
    if kind.lower() == "batch":
        arguments = arguments[1:]
    has_endpoint = arguments and not arguments[0].startswith("-") and kind.lower() != "azure"
    return _endpoint_host(arguments[0]) if has_endpoint else None


def _endpoint_host(endpoint: str) -> str | None:
    match = _ENDPOINT.match(endpoint)
    return match[1] or match[2] if match else None
