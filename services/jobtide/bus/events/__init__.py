"""Every event, as a class."""

from jobtide.bus.events.base import Event, job_key
from jobtide.bus.events.observations import Job, PollEnd, Slot, Source
from jobtide.bus.events.results import (
    DeadLetter,
    Finding,
    GroupSums,
    JobEfficiency,
    Metric,
    PartialSums,
)

__all__ = [
    "DeadLetter",
    "Event",
    "Finding",
    "GroupSums",
    "Job",
    "JobEfficiency",
    "Metric",
    "PartialSums",
    "PollEnd",
    "Slot",
    "Source",
    "job_key",
]
