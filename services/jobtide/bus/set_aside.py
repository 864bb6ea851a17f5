"""The file in which a spool keeps the records that it cannot use."""

import base64
import json
import threading
import time
from pathlib import Path

from jobtide.runtime.health import Health


class SetAside:
    """JSON lines, with each column in base64. Past `max_bytes` the file becomes NAME.old."""

    def __init__(self, path: Path, max_bytes: int, health: Health) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._health = health
        self._lock = threading.Lock()

    def add(self, what: str, reason: str, **columns: object) -> None:
        """Keep, log and count one record. Any thread may call it, and it never raises."""
        encoded = {
            name: base64.b64encode(value).decode() if isinstance(value, bytes) else value
            for name, value in columns.items()
        }
        line = json.dumps({"epoch": time.time(), "what": what, "reason": reason} | encoded)
        fate = f"kept in {self._path}"
        with self._lock:
            try:
                if self._path.exists() and self._path.stat().st_size > self._max_bytes:
                    self._path.replace(f"{self._path}.old")
                with self._path.open("a") as file:
                    file.write(f"{line}\n")
            except OSError as error:
                fate = f"not kept: {self._path}: {error.strerror}"
            self._health.lost("records_set_aside", 1, f"set {what} aside, {fate}: {reason}")
