"""The slot poller's loop."""

from jobtide.bus.polls import keep_polling
from jobtide.producers.slot_poller.poller import make_poll
from jobtide.runtime.context import Context
from jobtide.sources.selection import ad_source


def run(context: Context) -> None:
    """Publish one poll in each cycle."""
    source = ad_source(context.settings, context.options)
    keep_polling(context, make_poll(source, context.settings))
