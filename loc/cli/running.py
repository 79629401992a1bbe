"""`run`: a coding agent, governed, in one command."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from library_of_context.cli.common import TOKEN_BUDGET
from library_of_context.cli.money import bill_since, check_flags, keep_warm_flag
from library_of_context.cli.serve import keep_secrets_flag, shadow_flag
from library_of_context.integrations.hosts.running.governed import HOSTS, GovernedRun
from library_of_context.integrations.hosts.setup import plans
from library_of_context.integrations.hosts.setup.commands import shell_line
from library_of_context.log import log_held_back
from library_of_context.model.errors import StorageError
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import open_runtime


def _report(sessions: list[str], started: float, config: Config) -> str:
    if not sessions:
        return "Library of Context: no request was answered through the proxy."
    collection = [] if config.namespace == "default" else ["--namespace", config.namespace]
    inspect = ["library-of-context", "--db", str(config.database), *collection, "inspect"]
    lines = [f"To see what the model saw: {shell_line([*inspect, sessions[0]])}"]
    if len(sessions) > 1:
        lines.append(f"There were {len(sessions)} threads. The `threads` command lists them.")
    return "\n".join([*lines, *bill_since(started, sessions, config)])


@click.command()
@click.argument("host", type=click.Choice(list(HOSTS)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGUMENTS]")
@click.option(
    "--budget", type=TOKEN_BUDGET, help="Tokens for each request.  [default: by the model]"
)
@shadow_flag
@keep_warm_flag
@keep_secrets_flag
@click.pass_context
def run(context: click.Context, /, host: str, arguments: tuple[str, ...], **settings: Any) -> int:
    """Run a coding agent with each of its requests governed. What follows `--` is the agent's.

    Without --db, this folder gets a database of its own, which git ignores.
    """
    check_flags(settings["shadow"], settings["keep_warm_minutes"], HOSTS[host].provider)
    governed, config, started = GovernedRun(host, arguments), context.obj, time.time()
    if context.find_root().get_parameter_source("db") is ParameterSource.DEFAULT:
        config = replace(config, database=plans.project_database(Path.cwd()))
        plans.keep_out_of_git(config.database.parent)
    sys.setswitchinterval(0.0005)  # the embedder and the writer need the interpreter only briefly
    # The terminal is the host's. The model's first download must not draw on it, nor the log.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with log_held_back():
        runtime = open_runtime(config, background=True)
        try:
            status = asyncio.run(governed.run(runtime, **settings))
        finally:
            runtime.close()
    with suppress(OSError, StorageError):  # the terminal may be gone, or the database
        click.echo(_report([*governed.sessions], started, config), err=True)
    return status
