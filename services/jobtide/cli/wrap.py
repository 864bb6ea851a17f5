"""`jobtide wrap`. It imports little, so that the command starts soon."""

import click

from jobtide.producers.wrapper import service as wrapper


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--events", metavar="FILE", help="Append JSON lines here, in place of Kafka.")
@click.option("--kafka", metavar="HOST:PORT", help="The Kafka broker.")
@click.option("--config", metavar="FILE", help="A TOML file of settings.")
@click.option("--verbose", is_flag=True, help="Say on stderr why reporting failed, if it does.")
@click.option("--task", metavar="NAME", help="The task, in place of the cluster, DAG or array.")
@click.option("--application", metavar="NAME", help="The application.")
@click.option("--application-version", metavar="VERSION", help="Its version.")
@click.option("--task-type", metavar="TYPE", help="The kind of task.")
@click.option("--tool", metavar="NAME", help="The tool that submitted it.")
@click.option("--input", metavar="SET,...", help="The data sets that it reads.")
@click.option("--output", metavar="SET,...", help="The data sets that it writes.")
@click.option("--storage", metavar="NAME", help="Where it writes them.")
@click.option("--target", metavar="NAME", help="Where it was meant to run.")
@click.option("--link", metavar="URL", help="A page about it; {task} and {owner} are filled in.")
@click.option("--events-requested", metavar="N", help="How many events it should process.")
@click.option("--pilot", metavar="NAME", help="The pilot that runs it.")
def wrap(
    command: tuple[str, ...],
    events: str | None,
    kafka: str | None,
    config: str | None,
    verbose: bool,
    **description: str | None,
) -> None:
    """Run a job's command and report on it: jobtide wrap [OPTIONS] -- COMMAND..."""
    flags = {"kafka": kafka, "config": config}
    wrapper.wrap(command, wrapper.ReportingOptions(events, flags, description, verbose))
