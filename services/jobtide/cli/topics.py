"""`jobtide topics`."""

from typing import Any

import click

from jobtide.cli.options import options, settings_from
from jobtide.tools.topics import create_topics, print_acl_commands


@click.command()
@click.option(
    "--acls", is_flag=True, help="Only print the commands that grant each service's ACLs."
)
@options("kafka")
def topics(acls: bool, **flags: Any) -> None:
    """Create the missing topics, and list them all."""
    settings = settings_from(flags)
    if acls:
        print_acl_commands(settings.topics.prefix)
    else:
        create_topics(settings)
