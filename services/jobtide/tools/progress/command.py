"""What `jobtide progress` does: read lifecycle events, then print the tasks or show them live.

Throughout, `wanted` is a task's id or number, or None for all tasks.
"""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from jobtide.bus.reader import Reader
from jobtide.runtime.errors import JobtideError
from jobtide.runtime.settings import Settings
from jobtide.runtime.signals import stop_on_signals
from jobtide.tools.progress.table import progress_table
from jobtide.tools.progress.tasks import Tasks
from jobtide.tools.search import events_in

_REFRESH_SECONDS = 1


def show_from_files(files: Iterable[Path], wanted: str | None, *, as_json: bool) -> None:
    """Print the tasks in files of JSON lines. Raises InputError for a file that is not one."""
    tasks = Tasks()
    for event in events_in(files):
        tasks.add(event)
    _print_tasks(tasks, wanted, as_json)


def show_from_kafka(
    settings: Settings, wanted: str | None, days: float | None, *, as_json: bool, once: bool
) -> None:
    """Print the tasks in the lifecycle topic, or follow it on a terminal. Raises OutageError."""
    tasks = Tasks()
    since = time.time() - 86400 * days if days else 0
    is_live = sys.stdout.isatty() and not (once or as_json)
    with Reader(settings, "lifecycle", since=since, checked=True) as reader:
        for event in reader.to_end():
            tasks.add(event)
        if is_live:
            _show_live(reader, tasks, wanted)
            return
    _print_tasks(tasks, wanted, as_json)


def _print_tasks(tasks: Tasks, wanted: str | None, as_json: bool) -> None:
    summaries = tasks.summaries(wanted)
    if wanted and not summaries:
        raise JobtideError(f"no event of the task {wanted} was found")
    if as_json:
        for summary in summaries:
            print(json.dumps(msgspec.to_builtins(summary)))
    else:
        print(progress_table(summaries))


def _show_live(reader: Reader, tasks: Tasks, wanted: str | None) -> None:
    """Redraw the most recently active tasks that fit the terminal, until a signal comes."""
    from rich.live import Live
    from rich.text import Text

    stop = stop_on_signals()
    with Live(auto_refresh=False) as live:
        while not stop.is_set():
            rows = max(live.console.height - 2, 1)
            table = progress_table(tasks.summaries(wanted)[-rows:])
            live.update(Text(table, no_wrap=True, overflow="ellipsis"), refresh=True)
            next_refresh = time.monotonic() + _REFRESH_SECONDS
            while time.monotonic() < next_refresh:
                if event := reader.poll(0.2):
                    tasks.add(event)
