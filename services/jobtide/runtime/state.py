"""Where a service keeps what must outlive it."""

import fcntl
import os
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec

from jobtide.runtime.errors import InputError, OutageError

State = TypeVar("State", bound=msgspec.Struct)


def state_folder(directory: str | None) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(directory or os.environ.get("STATE_DIRECTORY") or f"{home}/jobtide")


def claim_state_file(directory: str | None, name: str) -> Path:
    """The file's path, which no other process may claim while this one lives."""
    folder = state_folder(directory)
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


def load_state(path: Path, shape: type[State]) -> State:
    """A new one if there is no file. A damaged file is an error: starting over is a choice."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        return shape()
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged ({error}); remove it to start over") from None


def save_state(path: Path, state: msgspec.Struct) -> None:
    """The file is either the old one or the new one, whatever happens. Raises OutageError."""
    new = path.with_name(f"{path.name}.new")
    try:
        with new.open("wb") as file:
            file.write(msgspec.json.encode(state))
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)
    except OSError as error:
        raise OutageError(f"cannot write {path}: {error.strerror}") from None
