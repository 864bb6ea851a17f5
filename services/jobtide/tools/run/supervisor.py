"""Several services in one process, a thread each.

They ride out outages by themselves. Anything else that one of them raises ends them all.
"""

import threading
import time
from collections.abc import Callable
from typing import Self

from jobtide.runtime.errors import OutageError
from jobtide.runtime.health import CounterName, Health

_FINISH_SECONDS = 60
_FAILING_SECONDS = 5
_STOP_SECONDS = 3


class Supervisor:
    def __init__(self, interval: int, stop: threading.Event) -> None:
        self.stop = stop
        self.health: dict[str, Health] = {}
        # Asks one consumer to end when it has read all there is.
        self.finishing: dict[str, threading.Event] = {}
        self._interval = interval
        self._threads: dict[str, threading.Thread] = {}
        self._errors: list[Exception] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads.values():
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def add(self, name: str, service: Callable[[Health], None]) -> None:
        health = self.health[name] = Health(name, self._interval)
        self.finishing[name] = threading.Event()

        def run() -> None:
            try:
                service(health)
            except Exception as error:
                self._errors.append(error)

        self._threads[name] = threading.Thread(target=run, name=name, daemon=True)

    def start(self) -> None:
        for thread in self._threads.values():
            thread.start()

    def check(self) -> None:
        """Raise what a service has raised."""
        if self._errors:
            raise self._errors[0]

    def count(self, counter: CounterName) -> int:
        return sum(health.counters[counter] for health in self.health.values())

    def finish(self, name: str) -> None:
        """Wait until the consumer has delivered all there is. Raises OutageError."""
        self.finishing[name].set()
        began = time.monotonic()
        while self._threads[name].is_alive() and not self.stop.is_set():
            failures = self.health[name].failures()
            if time.monotonic() - began > (_FAILING_SECONDS if failures else _FINISH_SECONDS):
                raise OutageError(f"not delivered: {'; '.join(failures) or f'{name} is behind'}")
            self._threads[name].join(0.1)
        self.check()
