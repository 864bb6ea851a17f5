"""inotify, through watchdog."""

import contextlib
from collections.abc import Callable
from typing import Literal

from watchdog import events
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.inotify import InotifyObserver

Change = Literal["created", "deleted", "modified", "lost"]
# Takes the change, the watched folder and the path relative to it. Runs in watchdog's thread.
Listener = Callable[[Change, str, str], None]

_CHANGES: dict[type[events.FileSystemEvent], Change] = {
    events.DirCreatedEvent: "created",
    events.DirDeletedEvent: "deleted",
    events.FileModifiedEvent: "modified",
    events.EventsLostEvent: "lost",
}


class _Handler(events.FileSystemEventHandler):
    def __init__(self, folder: str, listener: Listener) -> None:
        self._folder = folder
        self._listener = listener

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if change := _CHANGES.get(type(event)):
            self._listener(change, self._folder, str(event.src_path)[len(self._folder) + 1 :])


class Notifications:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._watches: dict[str, ObservedWatch] = {}
        self._retiring: list[ObservedWatch] = []
        self._observer: BaseObserver = InotifyObserver()
        self._observer.start()

    def is_alive(self) -> bool:
        return self._observer.is_alive()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def watch(self, folders: dict[str, Literal["top", "v1", "v2"]], anew: bool = False) -> bool:
        """Watch these and no others. True if any watch is new. Raises OSError."""
        while self._retiring:
            self._observer.unschedule(self._retiring.pop())
        # Removing a watched folder ends its emitter, though the folder may come back.
        living = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for folder, watch in list(self._watches.items()):
            if folder not in folders or watch not in living:
                self._observer.unschedule(self._watches.pop(folder))
        missing = [folder for folder in folders if folder not in self._watches]
        for folder in folders if anew else missing:
            kind, old = folders[folder], self._watches.pop(folder, None)
            # The old watch stays until the next call, so that nothing falls between the two.
            # watchdog tells them apart by their spelling.
            self._retiring += [old] if old else []
            path = f"{folder}/" if old and old.path == folder else folder
            # Unfiltered, each file that we read would make two events.
            wanted = [e for e, change in _CHANGES.items() if change != "modified" or kind == "v2"]
            with contextlib.suppress(FileNotFoundError):
                self._watches[folder] = self._observer.schedule(
                    _Handler(folder, self._listener),
                    path,
                    recursive=kind != "top",
                    event_filter=wanted,
                )
        return bool(missing)
