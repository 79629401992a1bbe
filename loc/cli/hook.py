"""`hook`: what Claude Code and Codex run at each event. It exits with 0 whatever happens."""

import json
import os
import sys
from dataclasses import replace

import click

from library_of_context.core.errors import InputError
from library_of_context.core.limits import MAX_MESSAGE_BYTES
from library_of_context.core.plain import loads
from library_of_context.integrations import hooks
from library_of_context.protocols.identity import RUN_VARIABLE, proxy_token
from library_of_context.protocols.link import Config, Link
from library_of_context.store import posts

_PATIENCE_SECONDS = 2


def _is_proxied(host: str, config: Config) -> bool:
    """A token alone may be left over in the user's shell, so it must be a running daemon's."""
    if os.environ.get(RUN_VARIABLE) == host:
        return True
    token = proxy_token(host, os.environ)
    daemon = posts.holder(config.database, "daemon") if token else None
    return daemon is not None and daemon.token == token


@click.command()
@click.argument("host", type=click.Choice(list(hooks.EVENTS)))
@click.option("--share", is_flag=True, help="Let the project's other threads recall what is said.")
@click.pass_obj
def hook(config: Config, host: str, share: bool) -> None:
    """Handle one hook event, read from standard input. `setup` registers it."""
    if len(given := sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1)) > MAX_MESSAGE_BYTES:
        raise InputError(f"The event is over {MAX_MESSAGE_BYTES >> 20} MiB, and was not recorded.")
    if not isinstance(event := loads(given), dict):
        raise InputError("A hook's input is a JSON object. `setup` registers the hook.")
    # With no server to ask, a hook matches by words: it cannot wait for a model to load.
    alone = replace(config, embedder="none", redis_url=None)
    with Link(alone, "hook", _PATIENCE_SECONDS) as link:
        context = hooks.answer(
            host, event, link.call, share=share, proxied=_is_proxied(host, config)
        )
    if context:
        output = {"hookEventName": event["hook_event_name"], "additionalContext": context}
        click.echo(json.dumps({"hookSpecificOutput": output}))
