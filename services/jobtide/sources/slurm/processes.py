"""Running one of Slurm's commands: under a deadline, and whatever the user's environment says."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence

from jobtide.runtime.text import to_text
from jobtide.sources.slurm.failures import Deadline, SlurmError, UnavailableError

# Such variables filter or reformat the output, or pick another cluster.
_DROPPED = ("SQUEUE_", "SINFO_", "SACCT_", "SACCTMGR_", "SCONTROL_", "SSHARE_", "SLURM_")
# These say how to reach the cluster.
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET")
_SET = {
    "LC_ALL": "C",
    # Slurm prints a Unix time by way of the local time, in which an hour can occur twice.
    "TZ": "UTC0",
    "SLURM_TIME_FORMAT": "%s",
    # Without this, an array's list of tasks is cut at 64 characters.
    "SLURM_BITSTR_LEN": "0",
}
_ERROR = re.compile(r"\b(error|fatal)\b", re.IGNORECASE)
_NO_ACCOUNTING = re.compile("accounting storage is disabled|not running a supported accounting")


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    kept = {
        name: value
        for name, value in inherited.items()
        if name in _KEPT or not name.startswith(_DROPPED)
    }
    return kept | _SET


def output_of(command: Sequence[str], variables: Mapping[str, str], deadline: Deadline) -> str:
    """What it prints. Raises SlurmError if it fails or reports an error, even with status 0."""
    name = command[0]
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment(os.environ) | dict(variables),
            # Many sites wrap the commands in scripts, whose children must end too.
            process_group=0,
        )
    except FileNotFoundError:
        raise SlurmError(f"{name} is not on the PATH") from None
    except OSError as error:
        raise SlurmError(f"{name} cannot be run: {error.strerror}") from None
    with child:
        try:
            output, errors = child.communicate(timeout=deadline.seconds_left)
        except subprocess.TimeoutExpired:
            raise deadline.missed_by(name) from None
        finally:
            if child.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
    complaint = to_text(errors).strip()
    if _NO_ACCOUNTING.search(complaint):
        raise UnavailableError(f"{name}: the cluster has no accounting database")
    if child.returncode or _ERROR.search(complaint):
        lines = dict.fromkeys(line.removeprefix(f"{name}: ") for line in complaint.splitlines())
        raise SlurmError(f"{name}: {'; '.join(lines) or f'exit status {child.returncode}'}")
    return to_text(output)
