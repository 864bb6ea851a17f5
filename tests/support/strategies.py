"""Small pools that reach the rules' corners."""

from hypothesis import strategies as st

from tests.support.ads import NOW, job, job_id, slot

SCHEDDS = ("ap1.example.org", "ap2.example.org")


def maybe(*values):
    return st.sampled_from([*values, None])


job_ids = st.builds(job_id, st.integers(1, 6), st.sampled_from(SCHEDDS))
groups = maybe("g.a.ana", "g.first.last@example.org", "g.ruc.campus", "solo", "g_a.ana")

slots = st.lists(
    st.builds(
        slot,
        st.integers(1, 12),
        GlobalJobId=st.one_of(job_ids, job_ids, st.none()),
        State=maybe("Claimed", "Claimed", "Unclaimed", "Drained", "Preempting", "Backfill"),
        Activity=maybe("Busy", "Idle", "Retiring", "Suspended", "Killing"),
        Cpus=maybe(1, 0, 8, "64", "many", 2.0),
        PartitionableSlot=maybe(False, True),
        SlotIsHealthy=maybe(True, True, False),
        RemoteOwner=maybe("ana@example.org", "first.last@example.org", "Müller@example.org"),
        AccountingGroup=groups,
        COLLECTOR_HOST_STRING=maybe("cm.example.org", "cm2.example.org"),
        CPUsUsage=maybe(0.1, 0.7),
        Memory=maybe(2048),
    ),
    max_size=14,
)

jobs = st.lists(
    st.builds(
        job,
        st.integers(1, 12),
        cpu=maybe(0, 0.1, 33.3, 90, 5000),
        GlobalJobId=job_ids,
        JobStatus=st.sampled_from([2, 2, 2, 1, 6, 7]),
        JobUniverse=maybe(5, 5, 7, 11),
        JobStartDate=st.sampled_from([NOW - 100, NOW - 7000, NOW + 50]),
        JobCurrentStartDate=maybe(NOW - 100, 0),
        RemoteSysCpu=maybe(0.2, 3),
        StatsLifetimeStarter=maybe(70, 6000),
        MachineAttrCpus0=maybe(1, 4),
        AcctGroup=maybe("g.a"),
        AccountingGroup=groups,
        RemotePool=maybe("cm.example.org"),
        MATCH_APF_QUEUE=maybe("MWT2_MCORE-gk", "NEW.Q"),
        ResidentSetSize=maybe(1000),
        EnteredCurrentStatus=maybe(NOW - 7, NOW - 500),
    ),
    max_size=10,
    unique_by=lambda ad: ad["GlobalJobId"],
)
