"""`run`: a coding agent, governed, in one command."""

import asyncio
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from library_of_context.cli.common import TOKEN_BUDGET
from library_of_context.cli.serve import PROXY_BUDGET, keep_secrets_flag
from library_of_context.integrations.hosts.running.governed import HOSTS, GovernedRun, TokenTotals
from library_of_context.integrations.hosts.setup import plans
from library_of_context.integrations.hosts.setup.commands import shell_line
from library_of_context.log import log_held_back
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import open_runtime


def _report(totals: TokenTotals, config: Config) -> str:
    if not totals.requests:
        return "Library of Context: no request was answered through the proxy."
    collection = [] if config.namespace == "default" else ["--namespace", config.namespace]
    inspect = ["library-of-context", "--db", str(config.database), *collection, "inspect"]
    first, *others = totals.sessions
    lines = [
        f"Library of Context: sent {totals.sent_tokens:,} tokens in {totals.requests:,} "
        f"request{'s' * (totals.requests > 1)}, against {totals.whole_tokens:,} for the whole "
        f"history ({totals.sent_tokens / totals.whole_tokens:.0%}).",
        f"To see what the model saw: {shell_line([*inspect, first])}",
    ]
    if others:
        lines.append(f"There were {len(others) + 1} threads. The `threads` command lists them.")
    return "\n".join(lines)


@click.command()
@click.argument("host", type=click.Choice(list(HOSTS)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGUMENTS]")
@click.option(
    "--budget",
    default=PROXY_BUDGET,
    type=TOKEN_BUDGET,
    help="Tokens for each request.",
)
@keep_secrets_flag
@click.pass_context
def run(
    context: click.Context, host: str, arguments: tuple[str, ...], budget: int, keep_secrets: bool
) -> int:
    """Run a coding agent with each of its requests governed. What follows `--` is the agent's.

    Without --db, this folder gets a database of its own, which git ignores.
    """
    governed, config = GovernedRun(host, arguments), context.obj
    if context.find_root().get_parameter_source("db") is ParameterSource.DEFAULT:
        config = replace(config, database=plans.project_database(Path.cwd()))
        plans.keep_out_of_git(config.database.parent)
    sys.setswitchinterval(0.0005)  # the embedder and the writer need the interpreter only briefly
    # The terminal is the host's. The model's first download must not draw on it, nor the log.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with log_held_back():
        runtime = open_runtime(config, background=True)
        try:
            status = asyncio.run(governed.run(runtime, budget, keep_secrets=keep_secrets))
        finally:
            runtime.close()
    with suppress(OSError):  # the terminal may be gone
        click.echo(_report(governed.totals, config), err=True)
    return status
