"""How many queries may run at once. One that only waits for its daemon holds no turn."""

import threading

# The processes that may wait for their daemons, beside those that work.
MAX_WAITING = 64


class Turns:
    """The limits on a set of calls, which several threads may share.

    A call starts only while fewer than `parallel` are working, and fewer than `parallel` and
    `max_waiting` together exist. Where the second limit keeps a call from starting, one that has
    been silent for `give_way_seconds` must end.
    """

    def __init__(
        self, parallel: int, give_way_seconds: float, max_waiting: int = MAX_WAITING
    ) -> None:
        self.give_way_seconds = give_way_seconds
        self._parallel = parallel
        self._max_calls = parallel + max_waiting
        self._changed = threading.Condition()
        self._calls: set[object] = set()
        self._working: set[object] = set()
        self._is_crowded = False

    def take(self, call: object, wait_seconds: float) -> bool:
        """Count the call as working, if a turn comes free within the time."""
        with self._changed:
            if not self._changed.wait_for(self._has_room, wait_seconds):
                return False
            self._calls.add(call)
            self._working.add(call)
            return True

    def set_working(self, call: object, is_working: bool) -> None:
        """A call that works again does not wait for a turn, but keeps others from starting."""
        with self._changed:
            if is_working:
                self._working.add(call)
            elif call in self._working:
                self._working.remove(call)
                self._changed.notify()

    def release(self, call: object) -> None:
        with self._changed:
            self._calls.discard(call)
            self._working.discard(call)
            self._is_crowded = False
            self._changed.notify()

    def must_give_way(self, silent_seconds: float) -> bool:
        """Whether a call that has been silent this long must end. It is said to one call only."""
        with self._changed:
            if not self._is_crowded or silent_seconds < self.give_way_seconds:
                return False
            self._is_crowded = False
            return True

    def _has_room(self) -> bool:
        if len(self._working) >= self._parallel:
            return False
        self._is_crowded = len(self._calls) >= self._max_calls
        return not self._is_crowded
