"""Every event, as a class."""

from jobtide.bus.events.base import Event, all_known, job_key, new_id, schedd_of
from jobtide.bus.events.history import FinishedJob
from jobtide.bus.events.lifecycle import JobMeta, JobProcessing, JobStatus, TaskMeta
from jobtide.bus.events.nodes import (
    CgroupEnd,
    CgroupSample,
    CgroupStart,
    JobState,
    JobUsage,
    NodeEvent,
    StepStats,
    TaskCounters,
)
from jobtide.bus.events.observations import Figures, Job, PollEnd, Slot, Source
from jobtide.bus.events.results import (
    DeadLetter,
    Finding,
    GroupSums,
    JobEfficiency,
    Metric,
    PartialSums,
)

__all__ = [
    "CgroupEnd",
    "CgroupSample",
    "CgroupStart",
    "DeadLetter",
    "Event",
    "Figures",
    "Finding",
    "FinishedJob",
    "GroupSums",
    "Job",
    "JobEfficiency",
    "JobMeta",
    "JobProcessing",
    "JobState",
    "JobStatus",
    "JobUsage",
    "Metric",
    "NodeEvent",
    "PartialSums",
    "PollEnd",
    "Slot",
    "Source",
    "StepStats",
    "TaskCounters",
    "TaskMeta",
    "all_known",
    "job_key",
    "new_id",
    "schedd_of",
]
