"""One suite for the real consumer loop on Kafka and for the in-memory one of the unit tests."""

import threading
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition, murmur2

from jobtide.bus.consumer import consume
from jobtide.bus.stage import Checkpoint, Stage, Topology
from jobtide.events import Finding, JobState, Metric, PollEnd, codec
from jobtide.events.catalogue import TOPICS
from jobtide.runtime.context import Context
from jobtide.runtime.health import Health
from jobtide.runtime.services import Service
from tests.support.memory_loop import MemoryLoop

PARTITIONS = 3
# The stages read this partition of the metrics.
INPUT = 2


class Script:
    """Says what the stages do, and records what they are given."""

    def __init__(self):
        self.calls = []
        self.respond = lambda event: ()
        # Takes the paths that one stage has been given, the latest included.
        self.check = lambda seen: None
        self.health = Health("x", 1)
        self.checkpoint = Checkpoint()
        self.due = None

    def stage(self, partition, note):
        if partition != INPUT:
            return Stage()
        self.calls.append(("start", note))
        return ScriptedStage(self)


class ScriptedStage(Stage):
    def __init__(self, script):
        self._script = script
        self._seen = []

    def handle(self, event, position):
        assert time.time() - 600 < position.epoch <= time.time()
        self._script.calls.append((event.path, position.offset, position.is_replay))
        self._seen.append(event.path)
        self._script.check(self._seen)
        return self._script.respond(event)

    def due(self):
        return self._script.due

    def tick(self, now):
        self._script.calls.append("tick")
        self._script.due = None
        return [Finding(kind="tick", detail="")]

    def checkpoint(self):
        return self._script.checkpoint


class InMemory:
    def __init__(self, script):
        self._loop = MemoryLoop({"metrics": script.stage}, PARTITIONS, script.health, time.time())

    def append(self, value, key):
        self._loop.append_bytes(("metrics", INPUT), value, key=key)

    def run(self, crash):
        for at in self._loop.inputs:
            self._loop.restart(at)
        self._loop.wait(0)
        for at in () if crash else self._loop.inputs:
            self._loop.commit(at)

    def messages(self, topic):
        return [each for number in range(PARTITIONS) for each in self._loop.logs[topic, number]]


class CrashError(Exception):
    pass


class OnKafka:
    def __init__(self, script, deployment):
        self._script = script
        self._settings = deployment.settings
        self._client = {"bootstrap.servers": self._settings.kafka["bootstrap.servers"]}

    def append(self, value, key):
        producer = Producer(self._client)
        producer.produce(f"{self._settings.topics.prefix}metrics", value, key, INPUT)
        producer.flush()

    def run(self, crash):
        def flush():
            if crash and len(self._script.calls) > len(self.messages("metrics")):
                raise CrashError

        service = Service(name="x", reads=("metrics",), writes=tuple(TOPICS), group="x")
        context = Context(service, self._settings, self._script.health, make_stop=threading.Event)
        context.finish.set()
        try:
            consume(context, Topology({"metrics": self._script.stage}, flush))
        except CrashError:
            return
        assert not crash

    def messages(self, topic):
        found = []
        with closing(Consumer(self._client | {"group.id": "test"})) as consumer:
            for number in range(TOPICS[topic].partitions or PARTITIONS):
                start = TopicPartition(self._settings.topics.prefix + topic, number, 0)
                if count := consumer.get_watermark_offsets(start, 30)[1]:
                    consumer.assign([start])
                    found += consumer.consume(count, 30)
        return found


class Loop:
    """Each `run` is one life of a process: from the last commit to the end of the log."""

    def __init__(self, script, backend):
        self.script = script
        self._backend = backend

    def append(self, *items):
        """A string stands for a Metric of that path; bytes are sent as they are."""
        for item in items:
            if isinstance(item, str):
                item, _ = codec.encode(Metric(cycle=1, path=item, value=1, cycle_points=1))
            self._backend.append(item, b"the key")

    def run(self, crash=False):
        """What the stage was given. A crash comes after all is handled, and before any commit."""
        self.script.calls = []
        self._backend.run(crash)
        return self.script.calls

    def published(self, topic):
        """The partition, key and event of each message."""
        return [
            (each.partition(), each.key(), each.value() and codec.decode(each.value(), None))
            for each in self._backend.messages(topic)
        ]


@pytest.fixture(params=["in memory", "on Kafka"])
def loop(request):
    script = Script()
    if request.param == "in memory":
        return Loop(script, InMemory(script))
    return Loop(script, OnKafka(script, request.getfixturevalue("deployment")))


def test_events_come_in_order_and_a_restart_goes_on_from_the_commit(loop):
    loop.append("a", "b")
    assert loop.run() == [("start", ""), ("a", 0, False), ("b", 1, False)]
    loop.append("c")
    assert loop.run() == [("start", ""), ("c", 2, False)]


def test_a_checkpoint_replays_from_its_offset_and_hands_over_its_note(loop):
    loop.script.checkpoint = Checkpoint(1, "note")
    loop.append("a", "b", "c")
    loop.run()
    loop.append("d")
    assert loop.run() == [("start", "note"), ("b", 1, True), ("c", 2, True), ("d", 3, False)]


def test_after_a_crash_all_that_was_not_committed_is_handled_and_published_again(loop):
    loop.script.respond = lambda event: [Finding(kind="seen", detail=event.path)]
    loop.append("a")
    assert loop.run(crash=True) == loop.run() == [("start", ""), ("a", 0, False)]
    assert [event.detail for *_, event in loop.published("findings")] == ["a", "a"]


def test_output_goes_by_its_key_but_a_poll_end_stays_in_its_partition(loop):
    end = PollEnd(cycle=1, poll_id="id", poller="poller", partitions=PARTITIONS)
    finding = Finding(kind="abc", detail="")
    assert INPUT not in (murmur2(b"poller", PARTITIONS), murmur2(b"abc", PARTITIONS))
    loop.script.respond = lambda event: [end, finding]
    loop.append("a")
    loop.run()
    assert loop.published("observations") == [(INPUT, b"poller", end)]
    assert loop.published("findings") == [(murmur2(b"abc", PARTITIONS), b"abc", finding)]


def test_state_that_is_deleted_is_published_as_a_tombstone(loop):
    loop.script.respond = lambda event: [JobState(job_key="job")]
    loop.append("a")
    loop.run()
    assert loop.published("internal.jobs") == [(murmur2(b"job", PARTITIONS), b"job", None)]


def test_a_bad_message_gives_one_dead_letter_under_its_key_even_if_it_is_replayed(loop):
    loop.script.checkpoint = Checkpoint(0)
    loop.script.respond = lambda event: [1 / 0] if event.path == "raises" else ()
    loop.append(b"junk", "raises", "fine")
    assert loop.run()[-1] == ("fine", 2, False)
    assert loop.run()[-1] == ("fine", 2, True)
    letters = loop.published("dead-letters")
    assert [(key, letter.offset) for _, key, letter in letters] == [(b"the key", n) for n in (0, 1)]
    assert letters[0][2].value == b"junk"


def metric(path, **fields):
    fields = {"cycle": 1, "value": 1, "cycle_points": 1} | fields
    return codec.encode(Metric(path=path, **fields))[0]


def test_an_event_that_breaks_a_limit_is_a_dead_letter_with_the_reason(loop):
    tomorrow = int(time.time()) + 86400
    loop.append(metric("a", value=float("nan")), metric("b", cycle=tomorrow), "fine")
    assert loop.run() == [("start", ""), ("fine", 2, False)]
    not_a_number, ahead = (letter.reason for *_, letter in loop.published("dead-letters"))
    assert "value is nan" in not_a_number
    assert "still to come" in ahead


def raise_if(condition):
    if condition:
        raise ValueError("planted")


def stage_failures(loop):
    return [problem for problem in loop.script.health.problems() if "planted" in problem]


def test_a_stage_that_raises_once_is_rebuilt_by_replay_and_fails_health(loop):
    failures = iter([False, True])
    loop.script.checkpoint = Checkpoint(0)
    loop.script.check = lambda seen: raise_if(next(failures, False))
    loop.append("a", "b", "c")
    assert loop.run()[3:] == [("start", ""), ("a", 0, True), ("b", 1, False), ("c", 2, False)]
    assert loop.published("dead-letters") == []
    assert stage_failures(loop)


def test_the_state_is_rebuilt_without_a_message_at_which_any_stage_raises(loop):
    states = []
    loop.script.checkpoint = Checkpoint(0)
    loop.script.check = lambda seen: raise_if(seen[-1] == "poison") or states.append(list(seen))
    loop.append("a", "poison", "b")
    loop.run()
    assert states[-1] == ["a", "b"]
    assert [letter.offset for *_, letter in loop.published("dead-letters")] == [1]
    assert stage_failures(loop)


def test_state_that_makes_a_stage_raise_is_dropped_and_no_innocent_message_is_blamed(loop):
    states = []
    loop.script.checkpoint = Checkpoint(0)
    loop.script.check = lambda seen: raise_if("spoils" in seen[:-1]) or states.append(list(seen))
    loop.append("a", "spoils", "innocent", "b")
    loop.run()
    assert states[-1] == ["innocent", "b"]
    assert loop.published("dead-letters") == []
    assert [event.kind for *_, event in loop.published("findings")] == ["state_set_aside"]
    assert stage_failures(loop)
    assert loop.run() == [("start", ""), ("innocent", 2, True), ("b", 3, True)]


@pytest.mark.parametrize(("due_in", "ticks"), [(-60, ["tick"]), (3600, [])])
def test_a_stage_that_is_due_is_ticked_only_at_the_end_of_the_log(loop, due_in, ticks):
    loop.script.due = time.time() + due_in
    loop.append("a", "b")
    assert loop.run()[1:] == [("a", 0, False), ("b", 1, False), *ticks]
    assert [event.kind for *_, event in loop.published("findings")] == ticks
