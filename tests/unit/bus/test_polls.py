from threading import Event

import pytest

from jobtide.bus.polls import keep_polling
from jobtide.events import Source
from jobtide.runtime.context import Context, Options
from jobtide.runtime.health import Health
from jobtide.runtime.services import SERVICES
from tests.support.ads import settings


@pytest.mark.parametrize(
    ("errors", "failures"),
    [
        (["hung", "hung"], ["none of its 2 sources answers, such as collector cm0"]),
        (["hung", None], []),
    ],
)
def test_health_says_when_no_source_answers(errors, failures):
    def poll(cycle, poll_id):
        for number, error in enumerate(errors):
            yield Source(kind="collector", name=f"cm{number}", site="site", error=error), []

    health, options = Health("slot-poller", 60), Options(once=True, to_stdout=True)
    keep_polling(Context(SERVICES["slot-poller"], settings(), health, options, Event), poll)
    assert health.failures() == failures
