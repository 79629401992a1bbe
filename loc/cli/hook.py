"""`hook`: what Claude Code and Codex run at each event. It exits with 0 whatever happens."""

import click

from library_of_context.cli.hooking import handle
from library_of_context.protocols.hooks.forwarding import HOSTS
from library_of_context.protocols.link import Config


@click.command()
@click.argument("host", type=click.Choice(HOSTS))
@click.option("--share", is_flag=True, help="Let the project's other threads recall what is said.")
@click.pass_obj
def hook(config: Config, host: str, share: bool) -> None:
    """Handle one hook event, read from standard input. `setup` registers it."""
    handle(config.database, config.namespace, host, share=share)
