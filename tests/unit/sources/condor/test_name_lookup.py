import time

from jobtide.sources.condor import name_lookup


def resolver(name):
    if name.startswith("hung"):
        time.sleep(600)
    return ["192.0.2.1"]


def test_names_whose_server_hangs_keep_no_other_from_being_looked_up(monkeypatch):
    monkeypatch.setattr(name_lookup, "_ip_addresses", resolver)
    names = [*(f"hung{number}.example.org" for number in range(6)), "cm.example.org"]
    assert name_lookup.look_up(names, parallel=2, seconds=8) == {"cm.example.org": ["192.0.2.1"]}
