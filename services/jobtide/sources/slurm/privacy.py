"""Telling whether PrivateData hides other users from us. Slurm itself just leaves them out."""

import os
import pwd
import time
from collections.abc import Callable, Mapping, Sequence

from jobtide.sources.slurm.failures import Deadline, SlurmError, UnavailableError
from jobtide.sources.slurm.status import configuration

Run = Callable[[Sequence[str], Mapping[str, str], Deadline], str]

CONTROLLER_CONFIG = ("scontrol", "show", "config")
# It prints slurm.conf's lines, and then slurmdbd.conf's.
ACCOUNTING_CONFIG = ("sacctmgr", "show", "config")

_RECHECK_SECONDS = 300


class Privacy:
    """One daemon's PrivateData. It is asked again after five minutes, or if it hid something."""

    def __init__(self, run: Run, show_config: Sequence[str], file: str) -> None:
        self._file = file
        self._run = run
        self._show_config = show_config
        self._visible_until: dict[str, float] = {}

    def require_visible(self, kind: str, deadline: Deadline) -> None:
        """Raises SlurmError if we would see only our own `jobs` or `usage`."""
        if os.geteuid() == 0 or time.monotonic() < self._visible_until.get(kind, 0):
            return
        config = configuration(self._run(self._show_config, {}, deadline))
        is_private = kind in config.get("PrivateData", "").split(",")
        is_slurm_user = config.get("SlurmUser", "").endswith(f"({os.geteuid()})")
        if is_private and not is_slurm_user and not self._is_operator(deadline):
            raise SlurmError(
                f"PrivateData={kind} in {self._file} hides other users' {kind} from "
                f"{user_name()}, who is no operator"
            )
        self._visible_until[kind] = time.monotonic() + _RECHECK_SECONDS

    def _is_operator(self, deadline: Deadline) -> bool:
        command = ["sacctmgr", "-nP", "show", "user", f"name={user_name()}", "format=AdminLevel"]
        try:
            return self._run(command, {}, deadline).strip() in ("Operator", "Administrator")
        except UnavailableError:
            return False


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())
