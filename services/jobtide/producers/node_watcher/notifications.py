"""Notifications of changes in the cgroup trees: inotify, through watchdog."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Literal

from watchdog import events
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.inotify import InotifyObserver

Change = Literal["created", "deleted", "modified", "lost"]
# "top" is a folder in which a tree may appear, and is watched without its subfolders. The others
# are a tree's bases.
WatchKind = Literal["top", "v1", "v2"]
# Takes the change, the watched folder and the path relative to it. It is called in watchdog's
# thread, which dies if it raises.
Listener = Callable[[Change, str, str], None]

_CHANGES: dict[type[events.FileSystemEvent], Change] = {
    events.DirCreatedEvent: "created",
    events.DirDeletedEvent: "deleted",
    events.FileModifiedEvent: "modified",
    events.EventsLostEvent: "lost",
}


class _Handler(events.FileSystemEventHandler):
    """Passes the events of one watched folder to the listener."""

    def __init__(self, folder: str, listener: Listener) -> None:
        self._folder = folder
        self._listener = listener

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if change := _CHANGES.get(type(event)):
            self._listener(change, self._folder, str(event.src_path)[len(self._folder) + 1 :])


class Notifications:
    """A set of inotify watches, and the thread that calls the listener until `close`."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._watches: dict[str, ObservedWatch] = {}
        # Watches that have been renewed, and are removed at the next call of `watch`.
        self._replaced: list[ObservedWatch] = []
        self._observer: BaseObserver = InotifyObserver()
        self._observer.start()

    def is_alive(self) -> bool:
        """False once the thread has died."""
        return self._observer.is_alive()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def watch(self, folders: Mapping[str, WatchKind], anew: bool = False) -> bool:
        """Watch these folders and no others. Called before each rescan.

        With `anew`, the existing watches are renewed too. Returns whether any folder had no watch.
        Raises OSError, as when the kernel's limit of watches is reached.
        """
        while self._replaced:
            self._observer.unschedule(self._replaced.pop())
        # Removing a watched folder ends its emitter, though the folder may come back.
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for folder, watch in list(self._watches.items()):
            if folder not in folders or watch not in alive:
                self._observer.unschedule(self._watches.pop(folder))
        unwatched = [folder for folder in folders if folder not in self._watches]
        for folder in folders if anew else unwatched:
            self._add_watch(folder, folders[folder])
        return bool(unwatched)

    def _add_watch(self, folder: str, kind: WatchKind) -> None:
        path = folder
        if old := self._watches.pop(folder, None):
            # The old watch stays for now, so that nothing falls between the two.
            self._replaced.append(old)
            # watchdog tells two watches of one folder apart only by the spelling of their paths.
            if old.path == folder:
                path = f"{folder}/"
        # Unfiltered, each file that we read would make two events.
        wanted = [
            event for event, change in _CHANGES.items() if change != "modified" or kind == "v2"
        ]
        with contextlib.suppress(FileNotFoundError):
            self._watches[folder] = self._observer.schedule(
                _Handler(folder, self._listener),
                path,
                recursive=kind != "top",
                event_filter=wanted,
            )
