"""`setup`: add the library to a coding agent, for one project."""

import difflib
import os
from pathlib import Path

import click

from library_of_context import ops
from library_of_context.cli.common import call
from library_of_context.cli.projects import share_flag, with_project_database
from library_of_context.cli.terminal import printable
from library_of_context.integrations.hosts.setup import commands, plans, proxying
from library_of_context.integrations.hosts.setup.edits import PlannedEdit
from library_of_context.protocols.config import Config
from library_of_context.store.locations import Server

_NEXT = {
    "claude-code": "Start a new Claude Code session in the project.",
    "codex": "Start Codex in the project, trust the project, then trust the hooks in /hooks.",
    "cursor": "Open the project in Cursor, and turn the server on in its MCP settings.",
}


def _report(change: PlannedEdit, dry_run: bool) -> None:
    if not dry_run:
        click.echo(f"{'Wrote' if change.new else 'Deleted'} {change.path}")
        return
    click.echo(f"Would {'write' if change.new else 'delete'} {change.path}")
    old, new = (data.decode("utf-8-sig").splitlines() for data in (change.old, change.new))
    for line in list(difflib.unified_diff(old, new, n=0))[2:]:
        if not line.startswith("@@"):
            click.echo(f"  {printable(line)}")


def _checked(config: Config, project: Path) -> str:
    if isinstance(config.database, Server) and config.database.has_secrets:
        call(config, ops.Stats)  # the MCP server has no password yet, and would fail
        return (
            f"The database answers: {config.database}\nIts password is in none of these files. "
            "Add host:port:database:user:password to ~/.pgpass, with mode 600, for the agent."
        )
    tools = commands.handshake(commands.server_command(config, project), project)
    return f"The MCP server answers, with {len(tools)} tools. Database: {config.database}"


@click.command()
@click.argument("host", type=click.Choice(list(plans.HOSTS)))
@click.option("--private", is_flag=True, help="Keep each session out of the project's memory.")
@share_flag
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Take it all out again. The database stays.")
@click.option("--proxy", is_flag=True, help="Also print the settings for the provider proxy.")
@click.option(
    "--project",
    default=".",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
)
def setup(
    host: str,
    private: bool,
    dry_run: bool,
    remove: bool,
    proxy: bool,
    project: Path,
) -> None:
    """Add the MCP server, the hooks and the instructions to a coding agent.

    Without --db, the project gets a database of its own, which git ignores.
    """
    if host == "cursor" and (private or proxy):
        raise click.UsageError("Cursor gets the MCP tools only. Leave out --private and --proxy.")
    config = with_project_database(project)
    changes = plans.changes(plans.Setup(host, project, config, private, remove))
    for change in changes:
        if not dry_run:
            change.apply()
        _report(change, dry_run)
    if not changes:
        click.echo("No file needs a change.")
    if remove and (isinstance(config.database, Server) or config.database.exists()):
        click.echo(f"The history stays in {config.database}.")
    if not (remove or dry_run):
        click.echo(_checked(config, project))
        click.echo(_NEXT[host])
    if proxy and not remove:
        click.echo(f"\n{proxying.settings(host, config, windows=os.name == 'nt')}")
