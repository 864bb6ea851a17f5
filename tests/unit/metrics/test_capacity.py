"""Slots and CPUs are counted as `condor_status -compact` totals them."""

import pytest

from tests.support import ROOT, graphite_values, jobtide
from tests.support.ads import free_slot, job, slot, verdict


def counts(slots, jobs=(), **settings):
    values, _ = verdict(slots, jobs, **settings)
    return {path: n for path, n in values.items() if n and path.startswith(("slots.", "cpus."))}


def test_a_machine_with_a_backfill_slot_has_its_cores_once():
    slots = ROOT / "tests/cases/pools/backfill-slots.long"
    values = graphite_values(jobtide("collect", "--slots", slots).stdout)
    pool = "collect.condor.default.local"
    assert (values[f"{pool}.cpus.Idle"], values[f"{pool}.slots.Idle"]) == (8, 1)


@pytest.mark.parametrize("state", ["Unclaimed", "Owner", "Matched", "Drained"])
@pytest.mark.parametrize("kind", ["Static", "Partitionable", "Dynamic"])
def test_a_backfill_slot_without_a_claim_is_not_counted(kind, state):
    assert counts([free_slot(Cpus=8, BackfillSlot=True, SlotType=kind, State=state)]) == {}


@pytest.mark.parametrize("activity", ["Busy", "Idle", "Suspended", "Retiring"])
def test_a_claimed_backfill_slot_counts_as_backfill(activity):
    claimed = slot(Cpus=2, BackfillSlot=True, Activity=activity)
    assert counts([claimed]) == {"slots.Backfill": 1, "cpus.Backfill": 2}


def test_a_job_in_a_backfill_slot_is_joined_and_measured():
    values, findings = verdict([slot(Cpus=2, BackfillSlot=True)], [job()])
    assert (values["owner.ana.Cores"], values["owner.ana.efficiency"], findings) == (2, 45, [])


def test_the_legacy_rules_know_no_backfill_slots():
    slots = [slot(1, Cpus=2, BackfillSlot=True), free_slot(2, Cpus=6, BackfillSlot=True)]
    expected = {"slots.Busy": 1, "cpus.Busy": 2, "slots.Idle": 1, "cpus.Idle": 6}
    assert counts(slots, legacy=True) == expected


def test_an_offline_machine_is_idle_and_a_startds_own_ad_is_no_slot():
    daemon = {"MyType": "StartD", "Name": "wn1.example.org", "Cpus": 8}
    assert counts([free_slot(Cpus=8, Offline=True), daemon]) == {"slots.Idle": 1, "cpus.Idle": 8}
