"""`serve`: the daemon."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from library_of_context.cli.common import TOKEN_BUDGET
from library_of_context.cli.flags import variable
from library_of_context.integrations.hosts import hooks
from library_of_context.model.errors import InputError, StorageError
from library_of_context.protocols.config import Config
from library_of_context.protocols.http.daemon import application, serving
from library_of_context.protocols.http.tokens import ensure_token, is_loopback
from library_of_context.protocols.link import open_runtime
from library_of_context.protocols.proxy.relay import Upstreams, upstream_url
from library_of_context.protocols.proxy.server import Proxy
from library_of_context.store import leaders
from library_of_context.store.locations import Server

_SIGNAL_SECONDS = 0.1  # how late a signal to stop may be noticed
keep_secrets_flag = click.option(
    "--keep-secrets", is_flag=True, help="Let the proxy store credentials as they came."
)
shadow_flag = click.option(
    "--shadow", is_flag=True, help="Send every request unchanged, and only measure the saving."
)


def _take_leader_lock(config: Config) -> leaders.LeaderLock | None:
    """PostgreSQL may have many daemons. Hooks call the first that can write its address."""
    if isinstance(config.database, Server):
        with suppress(StorageError):
            return leaders.LeaderLock.attempt(config.database, "daemon")
        return None
    if lock := leaders.LeaderLock.attempt(config.database, "daemon"):
        return lock
    first = leaders.leader(config.database, "daemon")
    who = f" (process {first.pid}, {first.url or 'still starting'})" if first else ""
    raise StorageError(
        f"A daemon{who} is serving {config.database} already. Call that one, or stop it first."
    )


@click.command()
@click.option("--host", default="127.0.0.1", help="A loopback address.")
@click.option("--port", default=8765, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option(
    "--auth-token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Made if it is missing.  [default: <db>.daemon-token]",
    **variable("DAEMON_TOKEN_FILE"),
)
@click.option("--openai-upstream", metavar="URL", help="Proxy to it: https://api.openai.com/v1")
@click.option("--anthropic-upstream", metavar="URL", help="Proxy to it: https://api.anthropic.com")
@click.option(
    "--gemini-upstream",
    metavar="URL",
    help="Proxy to it: https://generativelanguage.googleapis.com",
)
@click.option(
    "--proxy-budget",
    type=TOKEN_BUDGET,
    help="Tokens for a proxied request that has no X-Library-Budget.  [default: by the model]",
)
@shadow_flag
@keep_secrets_flag
@click.pass_obj
def serve(
    config: Config,
    host: str,
    port: int,
    auth_token_file: Path | None,
    openai_upstream: str | None,
    anthropic_upstream: str | None,
    gemini_upstream: str | None,
    proxy_budget: int | None,
    shadow: bool,
    keep_secrets: bool,
) -> None:
    """Run the daemon: HTTP, MCP at /mcp, and the provider proxy."""
    try:
        if not is_loopback(host):
            raise InputError(
                "The daemon listens on loopback only. Use 127.0.0.1, ::1 or localhost."
            )
        given = openai_upstream, anthropic_upstream, gemini_upstream
        openai, anthropic, gemini = (upstream_url(url) if url else None for url in given)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    token_file = auth_token_file or config.token_file
    token = ensure_token(token_file)
    sys.setswitchinterval(0.0005)  # the embedder and the writer need the interpreter only briefly
    lock = _take_leader_lock(config)
    runtime = open_runtime(config, background=True)

    async def until_stopped() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for name in "SIGINT", "SIGTERM", "SIGBREAK":
            if number := getattr(signal, name, None):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        proxy = None
        if any(given):
            upstreams = Upstreams(openai, anthropic, gemini)
            proxy = Proxy(
                runtime,
                token,
                upstreams,
                budget=proxy_budget,
                shadow=shadow,
                keep_secrets=keep_secrets,
            )
        app = application(runtime, token, proxy, answer_hook=hooks.output)
        async with serving(app, host, port) as url:
            if lock:
                lock.announce(url, token, token_file)
            click.echo(f"Listening on {url}\nToken file: {token_file}")
            while not stop.is_set():  # a signal may land on another thread, and not wake this one
                await asyncio.sleep(_SIGNAL_SECONDS)

    try:
        asyncio.run(until_stopped())
    finally:
        runtime.close()
        if lock:
            lock.release()
