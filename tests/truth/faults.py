"""The faults that are planted in a copy of the code, to prove that the checks can fail."""

import shutil
from typing import NamedTuple


class Fault(NamedTuple):
    # What the code then does.
    name: str
    file: str
    right: str
    wrong: str
    # The problems that it must cause.
    symptom: str
    # How long a run must be to show it.
    minutes: int = 0

    def has_place(self, checkout):
        file = checkout / "services/jobtide" / self.file
        return file.exists() and file.read_text().count(self.right) == 1


FAULTS = (
    Fault(
        "sets an old CPU figure against the age now",
        "metrics/join/measure.py",
        "event.witness = measured\n",
        "event.witness = measured\n    event.window_seconds = event.cycle - event.start_epoch\n",
        r"\.account\.\w+\.wallclocktime is \d",
        minutes=17,
    ),
    Fault(
        "believes the placeholder 0",
        "metrics/join/present_use.py",
        "executed < _SECONDS_TO_SEE_START",
        "False",
        r"\.account\.\w+\.cores_used is 0,",
    ),
)


def faults_for(checkout, minutes):
    """Another version of the code can lack the place for some."""
    faults = [fault for fault in FAULTS if fault.has_place(checkout) and minutes >= fault.minutes]
    assert faults, f"{checkout} has no place for a fault that so short a run can show"
    return faults


def copy_code(checkout, into, faults):
    for name in ("services", "schemas"):
        shutil.copytree(checkout / name, into / name)
    for fault in faults:
        file = into / "services/jobtide" / fault.file
        file.write_text(file.read_text().replace(fault.right, fault.wrong))
    return into / "services"
