"""The calls to HTCondor. They can hang, so they run only under `deadlines`."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import msgspec

from jobtide.runtime.text import to_text
from jobtide.sources.condor.ads import A, Ad, AdReader, Text, attribute, pack
from jobtide.sources.condor.expressions import as_expression, expression_in, may_hold_expression
from jobtide.sources.condor.interface import HistoryRequest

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
_BATCH_ADS = 128
# The process ends with its one call, and freeing the ClassAds first would add a tenth to it.
_NEVER_FREED: list[object] = []

Location = dict[str, str | None]


class ScheddAd(Ad):
    my_types = ("scheduler",)

    name: Text = attribute("Name")
    address: Text = attribute("MyAddress")
    version: Text = attribute("CondorVersion")

    def location(self) -> Location:
        return {"MyAddress": self.address, "CondorVersion": self.version}


def query_collector(
    address: str, shape: type[A], constraint: str, token_directory: str | None
) -> list[bytes]:
    _configure(token_directory)
    reader = AdReader(shape)
    collector = htcondor2.Collector(address)
    ad_types = [_COLLECTOR_TYPES[name] for name in shape.my_types if name in _COLLECTOR_TYPES]
    ads = [ad for each in ad_types for ad in collector.query(each, constraint, reader.projection)]
    return _packed(ads, reader)


def query_schedd(
    schedd: Location,
    shape: type[A],
    constraint: str,
    unneeded: tuple[str, ...],
    token_directory: str | None,
) -> list[bytes]:
    reader = AdReader(shape)
    projection = [name for name in reader.projection if name not in unneeded]
    return _packed(_schedd(schedd, token_directory).query(constraint, projection), reader)


def query_history(
    schedd: Location,
    shape: type[A],
    aliases: Mapping[str, str],
    request: HistoryRequest,
    token_directory: str | None,
) -> list[bytes]:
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
    return _packed(ads, reader)


def _packed(ads: list[Any], reader: AdReader[A]) -> list[bytes]:
    _NEVER_FREED.append(ads)
    packed = []
    for start in range(0, len(ads), _BATCH_ADS):
        batch = ads[start : start + _BATCH_ADS]
        texts = list(map(_as_json, batch))
        records = reader.read_array(f"[{','.join(texts)}]") or [
            _read(ad, text, reader) for ad, text in zip(batch, texts, strict=True)
        ]
        packed.append(pack(records, reader.shape))
    return packed


def _schedd(schedd: Location, token_directory: str | None) -> Any:
    _configure(token_directory)
    return htcondor2.Schedd(classad2.ClassAd(schedd))


def _configure(token_directory: str | None) -> None:
    # Our own deadline decides. HTCondor's would end the wait for a busy schedd after 20 s.
    htcondor2.param["TIMEOUT_MULTIPLIER"] = "1000"
    if token_directory:
        # Root's tokens come from the second.
        for name in ("SEC_TOKEN_DIRECTORY", "SEC_TOKEN_SYSTEM_DIRECTORY"):
            htcondor2.param[name] = os.path.abspath(token_directory)


def _as_json(ad: Any) -> str:
    try:
        text: str = ad.printJson()
    except UnicodeDecodeError as error:
        return to_text(error.object)
    return text


def _read(ad: Any, text: str, reader: AdReader[A]) -> A:
    try:
        attributes = msgspec.json.decode(text)
    except msgspec.DecodeError:
        attributes = {name: _evaluated(ad, name) for name in reader.projection if name in ad}
    if has_expressions := may_hold_expression(text):
        for name, value in attributes.items():
            if expression_in(value) and reader.spelling(name):
                attributes[name] = _evaluated(ad, name)
    return reader.read(attributes, has_expressions)


def _evaluated(ad: Any, name: str) -> object:
    try:
        value = ad.eval(name)
    except UnicodeDecodeError as error:
        return to_text(error.object)
    # Undefined and Error are ints, and true ones.
    if isinstance(value, classad2.Value):
        return None if value is classad2.Value.Undefined else as_expression("error")
    return value
