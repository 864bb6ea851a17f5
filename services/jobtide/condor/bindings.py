"""The calls to HTCondor. They can hang, so they run only under `deadlines`."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import msgspec

from jobtide.condor import HistoryRequest
from jobtide.condor.ads import A, Ad, AdReader, Text, attribute
from jobtide.condor.expressions import as_expression, expression_in
from jobtide.text import to_text

with warnings.catch_warnings():
    # The bindings warn of a missing condor_config, and a monitor needs none.
    warnings.simplefilter("ignore")
    import classad2
    import htcondor2

_COLLECTOR_TYPES = {
    "machine": htcondor2.AdType.Startd,
    "scheduler": htcondor2.AdType.Schedd,
    "submitter": htcondor2.AdType.Submitter,
    "accounting": htcondor2.AdType.Accounting,
    "negotiator": htcondor2.AdType.Negotiator,
}


class ScheddAd(Ad):
    my_types = ("scheduler",)

    name: Text = attribute("Name")
    address: Text = attribute("MyAddress")
    version: Text = attribute("CondorVersion")


def query_collector(
    address: str, shape: type[A], constraint: str, token_directory: str | None
) -> bytes:
    _use_tokens(token_directory)
    reader = AdReader(shape)
    collector = htcondor2.Collector(address)
    ad_types = [_COLLECTOR_TYPES[name] for name in shape.my_types if name in _COLLECTOR_TYPES]
    ads = [ad for each in ad_types for ad in collector.query(each, constraint, reader.projection)]
    ads.reverse()
    # Popping frees each ClassAd as soon as it is read.
    return _packed([_read(ads.pop(), reader) for _ in range(len(ads))])


def query_schedd(
    schedd: ScheddAd, shape: type[A], constraint: str, token_directory: str | None
) -> bytes:
    reader = AdReader(shape)
    return _packed(
        _schedd(schedd, token_directory).query(
            constraint, reader.projection, callback=lambda ad: _read(ad, reader)
        )
    )


def query_history(
    schedd: ScheddAd,
    shape: type[A],
    aliases: Mapping[str, str],
    request: HistoryRequest,
    token_directory: str | None,
) -> bytes:
    reader, daemon = AdReader(shape, aliases), _schedd(schedd, token_directory)
    since = f"isInteger(EnteredCurrentStatus) && EnteredCurrentStatus < {request.stop_at_epoch}"
    if request.stop_at_job:
        since = f"GlobalJobId =?= {classad2.quote(request.stop_at_job)}"
    limit = request.witness_epoch
    first_job = daemon.query("ClusterId == 1 && ProcId == 0", ["ClusterId"]) if limit else []
    ads = daemon.history("true", reader.projection, since=since)
    ends = (ad.get("EnteredCurrentStatus") for ad in reversed(ads))
    if limit and not any(type(end) is int and end < limit for end in ends):
        ads += daemon.history(f"EnteredCurrentStatus < {limit}", reader.projection, match=1)
        ads += first_job
    return _packed([_read(ad, reader) for ad in ads])


def _packed(ads: list[A]) -> bytes:
    """Several times faster to hand to the service than a pickled list."""
    return msgspec.msgpack.encode(ads)


def _schedd(schedd: ScheddAd, token_directory: str | None) -> Any:
    _use_tokens(token_directory)
    location = {"MyAddress": schedd.address, "CondorVersion": schedd.version}
    return htcondor2.Schedd(classad2.ClassAd(location))


def _use_tokens(directory: str | None) -> None:
    if directory:
        # Root's tokens come from the second.
        for name in ("SEC_TOKEN_DIRECTORY", "SEC_TOKEN_SYSTEM_DIRECTORY"):
            htcondor2.param[name] = os.path.abspath(directory)


def _read(ad: Any, reader: AdReader[A]) -> A:
    try:
        text = ad.printJson()
    except UnicodeDecodeError as error:
        text = to_text(error.object)
    try:
        attributes = msgspec.json.decode(text)
    except msgspec.DecodeError:
        attributes = {name: _evaluated(ad, name) for name in reader.projection if name in ad}
    if "Expr(" in text:
        for name, value in attributes.items():
            if expression_in(value) and reader.spelling(name):
                attributes[name] = _evaluated(ad, name)
    return reader.read(attributes, "Expr(" in text)


def _evaluated(ad: Any, name: str) -> object:
    try:
        value = ad.eval(name)
    except UnicodeDecodeError as error:
        return to_text(error.object)
    # Undefined and Error are ints, and true ones.
    if isinstance(value, classad2.Value):
        return None if value is classad2.Value.Undefined else as_expression("error")
    return value
