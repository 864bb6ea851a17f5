"""A broker inside this process: librdkafka's mock cluster, on loopback.

It keeps nothing on disk and only the last 5 MB of each partition, so it suits a trial or a small
pool. Python's bindings do not wrap the calls that set it up.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from confluent_kafka import cimpl
from msgspec.structs import replace

from jobtide.bus.topics import wanted_partitions
from jobtide.events.catalogue import TOPICS
from jobtide.runtime.errors import OutageError
from jobtide.runtime.settings import Settings

_PRODUCER = 0
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "conf_new": (c_void_p, []),
    "conf_set": (c_int, [c_void_p, c_char_p, c_char_p, c_char_p, c_size_t]),
    "new": (c_void_p, [c_int, c_void_p, c_char_p, c_size_t]),
    "destroy": (None, [c_void_p]),
    "mock_cluster_new": (c_void_p, [c_void_p, c_int]),
    "mock_cluster_destroy": (None, [c_void_p]),
    "mock_cluster_bootstraps": (c_char_p, [c_void_p]),
    "mock_topic_create": (c_int, [c_void_p, c_char_p, c_int, c_int]),
    "mock_group_initial_rebalance_delay_ms": (None, [c_void_p, c_int]),
}


def _call(name: str, *arguments: object) -> Any:
    # The extension module leads to whichever librdkafka it was linked with.
    function = getattr(ctypes.CDLL(cimpl.__file__), f"rd_kafka_{name}")
    function.restype, function.argtypes = _SIGNATURES[name]
    return function(*arguments)


@contextmanager
def embedded_broker(settings: Settings) -> Iterator[Settings]:
    """Start a broker with every topic, and give the settings that lead to it."""
    config = _call("conf_new")
    _call("conf_set", config, b"log_level", b"2", None, 0)
    reason = ctypes.create_string_buffer(512)
    handle = _call("new", _PRODUCER, config, reason, len(reason))
    cluster = handle and _call("mock_cluster_new", handle, 1)
    if not cluster:
        raise OutageError(f"cannot start the embedded broker: {reason.value.decode()}")
    try:
        _call("mock_group_initial_rebalance_delay_ms", cluster, 50)
        for name in TOPICS:
            topic = (settings.topics.prefix + name).encode()
            _call("mock_topic_create", cluster, topic, wanted_partitions(name, settings), 1)
        kafka = {
            "bootstrap.servers": _call("mock_cluster_bootstraps", cluster).decode(),
            # It makes a consumer that joins again wait for nearly this long.
            "session.timeout.ms": "6000",
            # It answers a fetch with one batch, and an empty one only after the whole wait.
            "fetch.wait.max.ms": "50",
            "compression.type": "zstd",
        }
        yield replace(settings, kafka=kafka)
    finally:
        _call("mock_cluster_destroy", cluster)
        _call("destroy", handle)
