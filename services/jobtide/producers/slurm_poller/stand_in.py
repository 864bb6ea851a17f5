"""The simulated controller, while it is the only SlurmSource."""

from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import Settings
from jobtide.sources.simulator.controller import SimulatedController
from jobtide.sources.slurm.interface import SlurmSource


def slurm_source(settings: Settings) -> SlurmSource:
    if settings.slurm.enabled or not settings.demo:
        raise InputError("only the simulated controller can be read: give --demo")
    return SimulatedController()
