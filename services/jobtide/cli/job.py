"""`jobtide job`."""

import time
from typing import Any

import click

from jobtide.cli.options import options, settings_from
from jobtide.tools.job.lookup import find_job_events
from jobtide.tools.job.output import summary_as_json, summary_as_text
from jobtide.tools.job.summary import summarise_job


@click.command()
@click.argument("job_id", metavar="ID")
@options("cluster", "kafka", "json")
def job(job_id: str, as_json: bool, **flags: Any) -> None:
    """Explain one job. ID is a GlobalJobId, CLUSTER.PROC, or a Slurm job id."""
    settings = settings_from(flags)
    events = find_job_events(settings, job_id)
    summary = summarise_job(events, time.time(), settings.interval, settings)
    click.echo(summary_as_json(summary) if as_json else summary_as_text(summary))
