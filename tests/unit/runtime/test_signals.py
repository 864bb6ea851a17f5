import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import eventually

# Stuck in C, as in a call to librdkafka: Python cannot run a handler meanwhile.
STUCK = "lock = ctypes.create_string_buffer(64); [libc.pthread_mutex_lock(lock) for _ in 'ab']"


@contextmanager
def told_to_stop(grace_seconds, work):
    script = f"""
import ctypes, threading
from jobtide.runtime.signals import stop_on_signals
libc, stop = ctypes.CDLL(None), stop_on_signals({grace_seconds})
threading.Thread(target=lambda: (stop.wait(), print(flush=True))).start()
print(flush=True)
{work}"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        try:
            child.stdout.readline()
            child.terminate()
            child.stdout.readline()
            yield child
        finally:
            child.kill()


def test_a_service_that_heeds_the_first_signal_ends_well():
    with told_to_stop(600, "stop.wait()") as child:
        assert (child.wait(60), child.stderr.read()) == (0, "")


def test_a_stuck_service_gives_up_and_says_so():
    with told_to_stop(0.5, STUCK) as child:
        assert child.wait(60) == 1
        assert "still busy after 0.5 s" in child.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_ends_a_stuck_service(number):
    with told_to_stop(600, STUCK) as child:
        assert eventually(lambda: child.send_signal(number) or child.poll()) == 128 + number


def test_one_request_that_comes_as_two_signals_is_one():
    script = """
import os, signal, time
from jobtide.runtime.signals import stop_on_signals
stop_on_signals()
for _ in 'ab':
    os.kill(os.getpid(), signal.SIGTERM)
time.sleep(1)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
