"""Made-up ads, and the default rules' verdict on them."""

import json

import msgspec

from jobtide.metrics.legacy import rules_for
from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor.ads import AdReader
from jobtide.sources.condor.interface import Answer
from jobtide.tools.collect import evaluate, observe

NOW = 1_750_000_020
POOL = Pool(collector="cm.example.org", site="site")
P = "collect.condor.site.cm_example_org"


def settings(**values):
    return msgspec.convert(values, Settings)


def job_id(number, schedd="ap1.example.org"):
    return f"{schedd}#{number}.0#1749000000"


def without_none(attributes):
    return {name: value for name, value in attributes.items() if value is not None}


def slot(number=1, schedd="ap1.example.org", **attributes):
    return without_none(
        {
            "MyType": "Machine",
            "Name": f"slot1_{number}@wn1.example.org",
            "State": "Claimed",
            "Activity": "Busy",
            "Cpus": 1,
            "RemoteOwner": "ana@example.org",
            "GlobalJobId": job_id(number, schedd),
        }
        | attributes
    )


def free_slot(number=1, **attributes):
    free = {"State": "Unclaimed", "Activity": "Idle", "RemoteOwner": None, "GlobalJobId": None}
    return slot(number, **free | attributes)


def job(number=1, schedd="ap1.example.org", cpu=90, age=100, **attributes):
    return without_none(
        {
            "MyType": "Job",
            "GlobalJobId": job_id(number, schedd),
            "JobStatus": 2,
            "Owner": "ana",
            "RemoteHost": f"slot1_{number}@wn1.example.org",
            "RemoteUserCpu": cpu,
            "RemoteSysCpu": 0,
            "JobStartDate": NOW - age,
            "JobCurrentStartDate": NOW - age,
            "ServerTime": NOW,
        }
        | attributes
    )


class Cluster:
    """An AdSource. `slots` is by pool; daemons named in `down` refuse."""

    def __init__(self, slots=(), jobs=(), down=(), schedds=("ap1.example.org",)):
        self.slots = slots if isinstance(slots, dict) else {POOL: slots}
        self.jobs = jobs
        self.down = down
        self.schedds = schedds

    def _answer(self, kind, name, pool, ads, query):
        if name in self.down:
            return Answer(kind, name, pool, error="refused")
        sent = (without_none(ad | dict.fromkeys(query.unneeded)) for ad in ads)
        ads = map(AdReader(query.ad_class).read, sent if query.unneeded else ads)
        return Answer(
            kind, name, pool, [a for a in ads if a.has_expected_type() and query.matches(a)]
        )

    def ask_collectors(self, query, cycle):
        for pool, ads in self.slots.items():
            yield self._answer("collector", pool.label, pool, ads, query)

    def ask_schedds(self, query, cycle):
        for name in self.schedds:
            ads = [
                ad for ad in self.jobs if ad.get("GlobalJobId", f"{name}#").startswith(f"{name}#")
            ]
            yield self._answer("schedd", name, next(iter(self.slots)), ads, query)


def collected(cluster, cycle=NOW, **values):
    """Values by path, rounded as they are written, and findings."""
    found, findings = evaluate(
        observe(cluster, cycle, settings(**values)), rules_for(settings(**values))
    )
    return {path: round(value, 2) for path, value in found.items()}, findings


def verdict(slots, jobs, **values):
    """As `collected`, with the paths relative to the pool's, and the findings' kinds."""
    found, findings = collected(Cluster(slots, jobs), **values)
    relative = {path.removeprefix(f"{P}."): value for path, value in found.items()}
    return relative, sorted(finding.kind for finding in findings)


def as_json(ads):
    return json.dumps(ads, indent=2, ensure_ascii=False) + "\n"


def as_long(ads):
    def literal(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '\\"') + '"'
        return json.dumps(value)

    return "".join(
        "".join(f"{name} = {literal(ad[name])}\n" for name in sorted(ad, key=str.lower)) + "\n"
        for ad in ads
    )


def write_pool(folder, slots, jobs):
    """The flags that make a command read these ads."""
    (folder / "slots.json").write_text(as_json(slots))
    (folder / "jobs.json").write_text(as_json(jobs))
    files = ["--slots", folder / "slots.json", "--jobs", folder / "jobs.json"]
    return ["--pool", "cm.example.org", "--site", "site", *files]
