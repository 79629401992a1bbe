"""The MCP server's own command line."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from library_of_context import ops
from library_of_context.cli.flags import config_of, global_flags, project_flag, variable
from library_of_context.cli.terminal import run
from library_of_context.integrations.hosts import hooks
from library_of_context.integrations.hosts.project import project_user
from library_of_context.model.errors import LibraryError
from library_of_context.protocols.link import Link
from library_of_context.protocols.mcp import over_stdio
from library_of_context.protocols.mcp.bridge import Bridge
from library_of_context.protocols.mcp.callers import for_the_project, loading_the_index


@click.command(context_settings={"show_default": True})
@global_flags
@click.option(
    "--cooperative", is_flag=True, help="List only the tools that help inside another host."
)
@project_flag
@click.option(
    "--daemon-url", metavar="URL", help="Be a bridge to this daemon.", **variable("DAEMON_URL")
)
@click.option(
    "--daemon-token-file", type=click.Path(path_type=Path), **variable("DAEMON_TOKEN_FILE")
)
@click.option(
    "--daemon-timeout-seconds",
    default=120.0,
    type=click.FloatRange(0, 86_400, min_open=True),
    **variable("DAEMON_TIMEOUT_SECONDS"),
)
def command(
    cooperative: bool,
    project: Path,
    daemon_url: str | None,
    daemon_token_file: Path | None,
    daemon_timeout_seconds: float,
    **flags: Any,
) -> None:
    """The Library of Context as an MCP server on standard input and output."""
    config, wire = config_of(**flags), over_stdio.claim_stdout()
    call: Callable[[ops.Op[Any]], Any] = (link := Link(config, "MCP server")).call
    if daemon_url:
        if not daemon_token_file:
            raise click.UsageError("`--daemon-url` needs `--daemon-token-file`.")
        try:
            bridge = Bridge(
                daemon_url, daemon_token_file, daemon_timeout_seconds, flags["namespace"]
            )
        except LibraryError as error:
            raise click.UsageError(str(error)) from None
        click.echo(f"Bridged to runtime {bridge.runtime_id} at {daemon_url}", err=True)
        call = bridge.call

    user_id = project_user(config.database, project)
    call = for_the_project(call, user_id) if cooperative else call

    def load_the_index() -> None:
        with suppress(LibraryError):  # each tool call will say the same
            link.call(loading_the_index(user_id))

    def on_ready() -> None:
        # It brings in aiohttp, which can wait until the handshake is over.
        from library_of_context.protocols.hooks.listener import Listener

        gc.freeze()  # what the imports made is never garbage
        gc.enable()
        if not daemon_url:
            (listener := Listener(link, config.database, hooks.output)).start()
            running.callback(listener.stop)
            if cooperative:
                threading.Thread(target=load_the_index, daemon=True).start()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with link, ExitStack() as running, suppress(KeyboardInterrupt):
        asyncio.run(over_stdio.serve(call, wire, cooperative=cooperative, on_ready=on_ready))


def main() -> None:
    status = run(command, "library-of-context-mcp")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # all is closed; a call that waits on a daemon must not keep us from our end
