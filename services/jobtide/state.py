"""Where a service keeps what must outlive it."""

import fcntl
import os
from pathlib import Path
from urllib.parse import quote

from jobtide.errors import InputError


def claim_state_file(directory: str | None, name: str) -> Path:
    """The file's path, which no other process may claim while this one lives."""
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    folder = Path(directory or os.environ.get("STATE_DIRECTORY") or f"{home}/jobtide")
    path = folder / quote(name, safe="")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{path} is in use by another process") from None
    except OSError as error:
        raise InputError(
            f"cannot keep state in {folder}: {error.strerror}; set state_directory"
        ) from None
    return path
