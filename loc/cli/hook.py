"""`hook`: what Claude Code and Codex run at each event. It exits with 0 whatever happens."""

from pathlib import Path

import click

from library_of_context.cli.flags import project_flag
from library_of_context.cli.hooking import handle
from library_of_context.hosts import HOSTS_WITH_HOOKS
from library_of_context.integrations.hosts.project import PRIVATE_VARIABLE
from library_of_context.protocols.config import Config


@click.command()
@click.argument("host", type=click.Choice(HOSTS_WITH_HOOKS))
@click.option(
    "--private",
    is_flag=True,
    envvar=PRIVATE_VARIABLE,
    show_envvar=True,
    help="Keep the session out of the project's memory.",
)
@project_flag
@click.option("--share", is_flag=True, hidden=True, expose_value=False)  # release 2 registered it
@click.pass_obj
def hook(config: Config, host: str, private: bool, project: Path) -> None:
    """Handle one hook event, read from standard input. `setup` registers it."""
    handle(config.database, config.namespace, host, project, private)
