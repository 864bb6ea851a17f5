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
    """One daemon's PrivateData. It is asked each time, as a short list gives false zeros."""

    def __init__(self, run: Run, show_config: Sequence[str], file: str) -> None:
        self._file = file
        self._run = run
        self._show_config = show_config
        self._operator_until = 0.0

    def require_visible(self, kind: str, deadline: Deadline) -> None:
        """Raises SlurmError if we would see only our own `jobs` or `usage`."""
        if os.geteuid() == 0:
            return
        config = configuration(self._run(self._show_config, {}, deadline))
        is_private = kind in config.get("PrivateData", "").split(",")
        is_slurm_user = config.get("SlurmUser", "").endswith(f"({os.geteuid()})")
        if is_private and not is_slurm_user and not self._is_operator(deadline):
            raise SlurmError(
                f"PrivateData={kind} in {self._file} hides other users' {kind} from "
                f"{user_name()}, who is no operator"
            )

    def _is_operator(self, deadline: Deadline) -> bool:
        """A yes holds for a while, so that a short outage of slurmdbd costs no live series."""
        if time.monotonic() < self._operator_until:
            return True
        command = ["sacctmgr", "-nP", "show", "user", f"name={user_name()}", "format=AdminLevel"]
        try:
            level = self._run(command, {}, deadline).strip()
        except UnavailableError:
            return False
        if level not in ("Operator", "Administrator"):
            return False
        self._operator_until = time.monotonic() + _RECHECK_SECONDS
        return True


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())
