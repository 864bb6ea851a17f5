"""The job ad, as the job poller reads it."""

from jobtide.sources.condor.ads import (
    Ad,
    Amount,
    Count,
    Epoch,
    Flag,
    KiB,
    Real,
    SignedCores,
    SignedEpoch,
    Text,
    Whole,
    attribute,
)

# The names of a parallel job's slots can be longer than Text allows.
LongText = str | None

# The values of JobStatus in which a job holds its slot: running, transferring output, suspended.
RUNNING = (2, 6, 7)


class JobAd(Ad):
    """The attributes that are read from the ad of a job in the queue."""

    my_types = ("job",)
    identifying_attributes = ("status",)

    job_id: Text = attribute("GlobalJobId")
    status: Whole = attribute("JobStatus")
    universe: Whole = attribute("JobUniverse")
    owner: Text = attribute("Owner")
    remote_host: Text = attribute("RemoteHost")
    remote_pool: Text = attribute("RemotePool")
    acct_group: Text = attribute("AcctGroup")
    accounting_group: Text = attribute("AccountingGroup")
    queue: Text = attribute("MATCH_APF_QUEUE")
    user_cpu_seconds: Real = attribute("RemoteUserCpu")
    system_cpu_seconds: Real = attribute("RemoteSysCpu")
    sampled_age_seconds: Count = attribute("StatsLifetimeStarter")
    first_start_epoch: SignedEpoch = attribute("JobStartDate")
    run_start_epoch: Epoch = attribute("JobCurrentStartDate")
    server_epoch: Epoch = attribute("ServerTime")
    matched_cpus: SignedCores = attribute("MachineAttrCpus0")
    # The schedd rounds ResidentSetSize up by as much as a quarter.
    raw_rss_kib: KiB = attribute("ResidentSetSize_RAW")
    rss_kib: KiB = attribute("ResidentSetSize")
    used_gpus: Amount = attribute("GPUsAverageUsage")
    executing_epoch: Epoch = attribute("JobCurrentStartExecutingDate")
    shadow_start_epoch: Epoch = attribute("ShadowBday")
    ended_runs_seconds: Amount = attribute("RemoteWallClockTime")
    job_starts: Count = attribute("NumJobStarts")
    shadow_starts: Count = attribute("NumShadowStarts")
    wants_docker: Flag = attribute("WantDocker")
    has_docker_image: Flag = attribute("WantDockerImage")
    all_slot_names: LongText = attribute("AllRemoteHosts")
    checkpoint_number: Whole = attribute("CheckpointNumber")
    condor_version: Text = attribute("CondorVersion")
    status_epoch: Epoch = attribute("EnteredCurrentStatus")
    hold_code: Whole = attribute("HoldReasonCode")
