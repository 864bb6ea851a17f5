"""How a wrapped command ended."""

from typing import NamedTuple


# A NamedTuple, because importing msgspec would delay the start of the command.
class CommandOutcome(NamedTuple):
    """The exit status and resource usage that the wrapper hands to its reporting process."""

    # The exit code, or minus the number of the signal that killed the command.
    status: int
    wall_seconds: float
    user_cpu_seconds: float
    system_cpu_seconds: float
    peak_memory_bytes: int | None
