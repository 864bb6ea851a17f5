"""The Slurm poller's loop."""

from jobtide.bus.polls import keep_polling
from jobtide.producers.slurm_poller.poller import SlurmPoller, cluster_names
from jobtide.producers.slurm_poller.stand_in import slurm_source
from jobtide.runtime.context import Context


def run(context: Context) -> None:
    """Publish one poll in each cycle."""
    source = slurm_source(context.settings)
    site, cluster = cluster_names(context.settings, context.options.site)
    keep_polling(context, SlurmPoller(source, site, cluster).poll)
