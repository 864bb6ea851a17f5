import json

from jobtide.runtime.health import Health
from jobtide.runtime.health_endpoints import serve_endpoints
from jobtide.runtime.schedule import cycles
from tests.support import http_get


class Clock:
    """Also a stop event whose waits only move the time."""

    now = 0

    def __call__(self):
        return self.now

    def wait(self, seconds):
        self.now += seconds

    def is_set(self):
        return False


def test_a_service_is_healthy_only_while_it_delivers():
    clock = Clock()
    health = Health("processor", 60, clock)
    url = f"http://127.0.0.1:{serve_endpoints('127.0.0.1:0', [health])}"

    def state(path="/healthz"):
        status, body = http_get(url + path)
        return status, json.loads(body)["problems"]

    assert (state(), state("/livez")) == ((503, ["processor: no output yet"]), (200, []))
    health.delivered()
    assert state() == (200, [])
    health.fail("kafka", "refused")
    assert state() == (503, ["processor: refused"])
    health.clear_failure("kafka")
    clock.now = 200
    assert (state(), state("/livez")[0]) == ((503, ["processor: no output for 200 s"]), 503)
    assert 'jobtide_healthy{service="processor"} 0.0' in http_get(f"{url}/metrics")[1]


def test_polls_start_at_once_then_on_multiples_and_never_overlap():
    clock = Clock()
    clock.now = 130
    starts = []
    for cycle, takes in zip(cycles(60, clock, clock=clock), [1, 70, 130, -22, 1], strict=False):
        starts.append((cycle, clock.now))
        clock.now += takes
    assert starts == [(120, 130), (180, 180), (240, 250), (360, 380), (420, 420)]
