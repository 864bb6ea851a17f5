"""Running many calls that may hang, so that those which do cannot keep the others from running."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Generic, TypeVar

from jobtide.sources.condor.child import CallOutcome, ChildCall, Result
from jobtide.sources.condor.turns import Turns

Key = TypeVar("Key")

# A call that has used no CPU time for this long is waiting for its daemon, and holds no turn.
_SILENT_SECONDS = 0.1
_CHECK_SECONDS = 0.05
# Where no call wants a turn, the silent ones need less watching.
_SLOW_CHECK_SECONDS = 0.25
_MAX_WAIT_SECONDS = 60


@dataclass(eq=False)
class _Request(Generic[Key, Result]):
    """Alternative calls, of which one result is enough."""

    key: Key
    functions: Sequence[Callable[[], Result]]
    # One for each call that has had its turn; None while it runs.
    outcomes: list[CallOutcome[Result] | None] = field(default_factory=list)
    running: dict[int, ChildCall[Result]] = field(default_factory=dict)
    first_start: float | None = None


def call_each(
    calls: Iterable[tuple[Key, Callable[[], Result]]], turns: Turns, timeout: float, budget: float
) -> Iterator[tuple[Key, CallOutcome[Result]]]:
    """Run the calls in their turns, and yield each key and outcome as the call ends.

    One call gets `timeout` seconds, and all of them together get `budget`. A call that raises,
    dies or runs out of time has an outcome with an error. Calls and results must be picklable.
    """
    requests = ((key, [function]) for key, function in calls)
    for key, (outcome,) in call_first_of_each(requests, turns, timeout, budget):
        yield key, outcome


def call_first_of_each(
    requests: Iterable[tuple[Key, Sequence[Callable[[], Result]]]],
    turns: Turns,
    timeout: float,
    budget: float,
) -> Iterator[tuple[Key, list[CallOutcome[Result]]]]:
    """As `call_each`, with alternative calls for each key. It yields the outcomes of those tried.

    The next alternative starts when those before it have failed or fallen silent, so the last one
    starts within `turns.give_way_seconds` if they all hang. The first result ends the others.
    An outcome's seconds count from the start of the key's first call.
    """
    return _Round(requests, turns, timeout, budget).outcomes()


class _Round(Generic[Key, Result]):
    """The state of `call_first_of_each`."""

    def __init__(
        self,
        requests: Iterable[tuple[Key, Sequence[Callable[[], Result]]]],
        turns: Turns,
        timeout: float,
        budget: float,
    ) -> None:
        self._queued = deque(_Request(key, functions) for key, functions in requests)
        self._begun: list[_Request[Key, Result]] = []
        self._turns = turns
        self._timeout = timeout
        self._budget_end = time.monotonic() + budget

    def outcomes(self) -> Iterator[tuple[Key, list[CallOutcome[Result]]]]:
        try:
            while self._queued or self._begun:
                self._start_calls()
                self._wait()
                for request in list(self._begun):
                    if self._check(request):
                        self._begun.remove(request)
                        if request in self._queued:
                            self._queued.remove(request)
                        yield request.key, [each for each in request.outcomes if each]
        finally:
            for request in self._begun:
                self._give_up(request)

    def _start_calls(self) -> None:
        while self._queued:
            request = self._queued[0]
            index, left = len(request.outcomes), self._budget_end - time.monotonic()
            # With nothing of its own to watch, this thread can sleep until a turn is free.
            patience = 0 if self._begun else min(left, _MAX_WAIT_SECONDS)
            if left > 0 and not self._turns.take((request, index), patience):
                return
            self._queued.popleft()
            if not index:
                self._begun.append(request)
            request.outcomes.append(self._start(request, index))

    def _start(self, request: _Request[Key, Result], index: int) -> CallOutcome[Result] | None:
        """Returns an outcome only if the call could not be started."""
        allowed = min(self._timeout, self._budget_end - time.monotonic())
        reason = "the poll ran out of time"
        if allowed > 0:
            try:
                call = request.running[index] = ChildCall(request.functions[index], allowed)
            except (OSError, EOFError) as error:
                reason = f"cannot start a process: {error}"
            else:
                request.first_start = request.first_start or call.start_monotonic
                return None
        self._turns.release((request, index))
        return CallOutcome(None, f"not asked: {reason}", 0)

    def _wait(self) -> None:
        """Sleep until a call answers, a deadline passes or it is time to look for silent calls."""
        calls = [call for request in self._begun for call in request.running.values()]
        if calls:
            deadline = min(call.start_monotonic + call.timeout for call in calls)
            is_young = time.monotonic() - max(call.start_monotonic for call in calls) < 1
            pause = _CHECK_SECONDS if self._queued or is_young else _SLOW_CHECK_SECONDS
            seconds = max(min(deadline - time.monotonic(), pause), 0)
            wait([call.receiver for call in calls], seconds)

    def _check(self, request: _Request[Key, Result]) -> bool:
        """Collect the request's outcomes, and queue its next call if due. True once it is over."""
        silences = []
        for index, call in list(request.running.items()):
            if outcome := call.outcome():
                self._end(request, index, outcome)
                if not outcome.error:
                    self._give_up(request)
                    return True
            elif self._turns.must_give_way(silence := call.silent_seconds()):
                self._end(request, index, _unanswered(call, "and others were waiting"))
            else:
                self._turns.set_working((request, index), silence < _SILENT_SECONDS)
                silences.append(silence)
        if len(request.outcomes) == len(request.functions):
            return not request.running
        patience = self._turns.give_way_seconds / (len(request.functions) - 1)
        if all(silence >= patience for silence in silences) and request not in self._queued:
            self._queued.append(request)
        return False

    def _give_up(self, request: _Request[Key, Result]) -> None:
        for index, call in list(request.running.items()):
            self._end(request, index, _unanswered(call, "when another had answered"))

    def _end(
        self, request: _Request[Key, Result], index: int, outcome: CallOutcome[Result]
    ) -> None:
        call = request.running.pop(index)
        call.end()
        self._turns.release((request, index))
        outcome.seconds += call.start_monotonic - (request.first_start or 0)
        request.outcomes[index] = outcome


def _unanswered(call: ChildCall[Result], why_ended: str) -> CallOutcome[Result]:
    seconds = time.monotonic() - call.start_monotonic
    return CallOutcome(None, f"no answer within {seconds:.3g} s, {why_ended}", seconds)
