"""Logging to stderr, as text or as JSON lines."""

import json
import logging
import sys
import time

from jobtide.runtime.escapes import escaped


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
        if self._as_json:
            return json.dumps(entry)
        # Only a traceback has further lines. They are indented, so none can pass for a record.
        traceback = entry["message"].removeprefix(record.message).split("\n")[1:]
        first = " ".join((entry | {"message": record.message}).values())
        return "\n  ".join(map(escaped, (first, *traceback)))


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
