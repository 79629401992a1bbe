"""`run`: a coding agent, governed, in one command."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from library_of_context.cli.common import TOKEN_BUDGET
from library_of_context.cli.money import bill_since, check_flags, keep_warm_flag
from library_of_context.cli.projects import with_project_database
from library_of_context.cli.serve import keep_secrets_flag, shadow_flag
from library_of_context.integrations.hosts.project import (
    PRIVATE_VARIABLE,
    is_a_projects_own,
    project_user,
    root_of,
)
from library_of_context.integrations.hosts.running.governed import HOSTS, GovernedRun
from library_of_context.integrations.hosts.running.sessions import Membership
from library_of_context.integrations.hosts.setup import plans
from library_of_context.integrations.hosts.setup.commands import shell_line
from library_of_context.log import log_held_back
from library_of_context.model.errors import StorageError
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import open_runtime
from library_of_context.store.locations import side_path

_NO_REQUEST = "Library of Context: no request was answered through the proxy."
_NOT_PRIVATE = " If the host called its provider directly, `import` would share that session."


def _report(sessions: list[str], started: float, config: Config, *, shadow: bool) -> str:
    collection = [] if config.namespace == "default" else ["--namespace", config.namespace]
    inspect = ["library-of-context", "--db", str(config.database), *collection, "inspect"]
    what = "we would have sent" if shadow else "the model saw"
    lines = [f"To see what {what}: {shell_line([*inspect, sessions[0]])}"]
    if len(sessions) > 1:
        lines.append(f"There were {len(sessions)} threads. The `threads` command lists them.")
    return "\n".join([*lines, *bill_since(started, sessions, config)])


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click drops the `--`, which alone tells any command from a host's mistyped name."""
        after = args[args.index("--") + 1 :] if "--" in args else []
        rest = super().parse_args(ctx, args)
        host = ctx.params.get("host")
        if host and host not in HOSTS and after != [host, *ctx.params["arguments"]]:
            hosts = ", ".join(HOSTS)
            ctx.fail(f"{host!r} is not one of {hosts}. For another program, use `run -- COMMAND`.")
        return rest


@click.command(cls=_Run)
@click.argument("host", metavar=f"[{'|'.join(HOSTS)}]")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGUMENTS]")
@click.option(
    "--budget", type=TOKEN_BUDGET, help="Tokens for each request.  [default: by the model]"
)
@shadow_flag
@keep_warm_flag
@keep_secrets_flag
@click.option(
    "--private",
    is_flag=True,
    envvar=PRIVATE_VARIABLE,
    help="Keep this session out of the project's memory.",
)
def run(host: str, arguments: tuple[str, ...], private: bool, **settings: Any) -> int:
    """Run a coding agent with each of its requests governed. What follows `--` is the agent's.

    `run -- COMMAND` runs any other program. Without --db, the project gets a database of its own,
    which git ignores.
    """
    provider, started = HOSTS[host].provider if host in HOSTS else None, time.time()
    check_flags(settings["shadow"], settings["keep_warm_minutes"], provider)
    governed, config = GovernedRun(host, arguments), with_project_database(root_of(Path.cwd()))
    if is_a_projects_own(config.database):
        plans.keep_out_of_git(side_path(config.database).parent)
    membership = Membership(config.namespace, project_user(config.database, Path.cwd()), private)
    sys.setswitchinterval(0.0005)  # the embedder and the writer need the interpreter only briefly
    # The terminal is the host's. The model's first download must not draw on it, nor the log.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with log_held_back():
        runtime = open_runtime(config, background=True)
        try:
            status = asyncio.run(governed.run(runtime, membership, **settings))
        finally:
            runtime.close()
    with suppress(OSError, StorageError):  # the terminal may be gone, or the database
        if sessions := [*governed.sessions]:
            click.echo(_report(sessions, started, config, shadow=settings["shadow"]), err=True)
        else:
            click.echo(_NO_REQUEST + _NOT_PRIVATE * private, err=True)
    return status
