"""`jobtide job`."""

import time
from typing import Any

import click

from jobtide.cli.options import options, settings_from
from jobtide.tools.job.command import describe_job


@click.command()
@click.argument("job_id", metavar="ID")
@options("cluster", "kafka", "json")
def job(job_id: str, as_json: bool, **flags: Any) -> None:
    """Explain one job. ID is a GlobalJobId, CLUSTER.PROC, or a Slurm job id.

    That is a raw id, or as squeue prints it: 10_4, 4+1, or 10_* for a whole array.
    """
    click.echo(describe_job(settings_from(flags), job_id, as_json, time.time()))
