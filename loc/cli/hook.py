"""`hook`: what Claude Code and Codex run at each event. It exits with 0 whatever happens.

The host waits for it, and nearly all of its time goes on imports. So if a server is running on the
database, the event goes there unread. Only if there is none does this process load the library.
"""

import os
import sys
from pathlib import Path

import click

from library_of_context.cli.flags import project_flag
from library_of_context.hosts import HOSTS, HOSTS_WITH_HOOKS, Host
from library_of_context.hosts.profile import RUN_VARIABLE
from library_of_context.integrations.hosts.project import PRIVATE_VARIABLE, project_user
from library_of_context.protocols.config import Config
from library_of_context.protocols.hooks.forwarding import MAX_EVENT_BYTES, HookCall, forwarded
from library_of_context.store import leaders
from library_of_context.store.locations import Location


def _is_proxied(host: Host, database: Location) -> bool:
    """A token alone may be left over in the user's shell, so it must be a running daemon's."""
    if os.environ.get(RUN_VARIABLE) == host.name:
        return True
    token = host.proxy_token(os.environ)
    daemon = leaders.leader(database, "daemon") if token else None
    return daemon is not None and daemon.token == token


def _answered_here(database: Location, call: HookCall) -> bytes:
    """It matches by words: a hook cannot wait for a model, or a whole project's index, to load."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting NumPy's threads nearly doubles its import
    from library_of_context.integrations.hosts import hooks
    from library_of_context.protocols.link import Link

    with Link(Config(database, call.collection, embedder="none"), "command") as link:
        return hooks.output(call, link.call, recent_only=True)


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
    event, database = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1), config.database
    proxied = _is_proxied(HOSTS[host], database)
    call = HookCall(
        host, config.namespace, project_user(database, project), private, proxied, event
    ).checked()
    output = forwarded(database, call)
    sys.stdout.buffer.write(_answered_here(database, call) if output is None else output)
    sys.stdout.flush()
