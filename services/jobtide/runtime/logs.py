"""Logging to stderr, as text or as JSON lines."""

import json
import logging
import sys
import time


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(entry) if self._as_json else " ".join(entry.values())


class _Stderr(logging.Handler):
    """Looks stderr up at each write, since a live table puts its own in place."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def start_logging(level: str, format: str) -> None:
    handler = _Stderr()
    handler.setFormatter(_Formatter(as_json=format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("jobtide").setLevel(level.upper())
