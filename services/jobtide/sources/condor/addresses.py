"""Comparing the addresses of collectors, in each of the forms in which HTCondor writes them."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

COLLECTOR_PORT = 9618
# A collector behind a shared port gets the connections that name no other daemon.
_DEFAULT_SOCKET = "collector"
_LOOPBACK = "localhost"


class Endpoint(NamedTuple):
    """One way to reach a daemon. The host is a name in lower case, or a canonical IP address."""

    host: str
    port: int
    # The `sock` parameter, which tells apart the daemons that share a port.
    socket: str = _DEFAULT_SOCKET

    @property
    def is_loopback(self) -> bool:
        return self.host == _LOOPBACK

    @property
    def has_name(self) -> bool:
        """Whether the host is a name that DNS may know."""
        return not self.is_loopback and not _is_ip_address(self.host)


Endpoints = frozenset[Endpoint]


def split_list(addresses: str | None) -> list[str]:
    """The entries of a list such as COLLECTOR_HOST."""
    return (addresses or "").replace(",", " ").split()


@lru_cache(maxsize=4096)
def endpoints_of(addresses: str | None) -> Endpoints:
    """Every endpoint that an address, or a list of them, names. Unusable text names none.

    An address is HOST[:PORT][?PARAMETERS], or that in angle brackets, which is a sinful string.
    """
    found = set()
    for address in split_list(addresses):
        place, _, query = address.strip("<>").partition("?")
        pairs = (each.partition("=") for each in re.split("[&;]", query))
        parameters = {name: unquote(value) for name, _, value in pairs}
        host, port = _split_port(place)
        places = [(host, port), (parameters.get("alias", ""), port)]
        # Here a hyphen stands for each colon: addrs=192.0.2.1-9618+[2001-db8--1]-9618
        others = parameters.get("addrs", "").replace("-", ":").split("+")
        places += map(_split_port, others)
        socket = parameters.get("sock") or _DEFAULT_SOCKET
        found |= {Endpoint(_canonical(host), port, socket) for host, port in places if host}
    return frozenset(found)


def seen_from(endpoints: Endpoints, daemon_address: str | None) -> Endpoints:
    """The endpoints that a daemon's settings name, with its own host in place of the loopback."""
    own_hosts = {each.host for each in endpoints_of(daemon_address)} or {_LOOPBACK}
    return frozenset(
        each._replace(host=host)
        for each in endpoints
        for host in (own_hosts if each.is_loopback else (each.host,))
    )


def with_ip_addresses(endpoints: Endpoints, resolved: Mapping[str, Iterable[str]]) -> Endpoints:
    """The endpoints, and those at the IP addresses that `resolved` has for their names."""
    return endpoints | {
        each._replace(host=_canonical(address))
        for each in endpoints
        for address in resolved.get(each.host, ())
    }


def are_alike(ones: Endpoints, others: Endpoints) -> bool:
    """Whether two of the endpoints differ at most in their socket and in a domain left out."""
    return any(
        one.port == other.port and (_abbreviates(one, other) or _abbreviates(other, one))
        for one in ones
        for other in others
    )


def _abbreviates(short: Endpoint, full: Endpoint) -> bool:
    is_prefix = short.has_name and full.has_name and full.host.startswith(f"{short.host}.")
    return is_prefix or short.host == full.host


def _split_port(place: str) -> tuple[str, int]:
    if match := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", place):
        return match[1], int(match[2])
    return place, COLLECTOR_PORT


def _canonical(host: str) -> str:
    host = host.strip("[]").rstrip(".").lower()
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return _LOOPBACK if host == "localhost.localdomain" else host
    address = getattr(address, "ipv4_mapped", None) or address
    return _LOOPBACK if str(address) in ("127.0.0.1", "::1") else str(address)


@lru_cache(maxsize=4096)
def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
