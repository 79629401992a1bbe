"""Embed what waits in the database, and change its embedder."""

import math
import time
from dataclasses import replace

import click
from tqdm import tqdm

from library_of_context import ops
from library_of_context.cli.common import print_json
from library_of_context.cli.projects import pass_nearest
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import Link

_PROGRESS_SECONDS = 0.25  # between updates of the progress bar


def embed_waiting(link: Link, seconds: float) -> None:
    """Perhaps no other program has embedded what is waiting. Do that for so long."""
    deadline = time.monotonic() + seconds
    with tqdm(desc="Embedding", unit="text", delay=1, disable=None, leave=False) as bar:
        while True:
            settled = link.call(ops.Settle(timeout_seconds=_PROGRESS_SECONDS))
            stats = link.call(ops.Stats())
            left, embedder = stats["sqlite"]["pending_embeddings"], stats["embedder"]
            if (
                settled
                or time.monotonic() > deadline
                or not (left or embedder["state"] == "loading")
            ):
                break
            bar.total = max(bar.total or 0, left)
            bar.update(bar.total - left - bar.n)
    if embedder["error"] or left:
        click.echo(
            embedder["error"] or f"{left} texts are not embedded yet, and match by words alone.",
            err=True,
        )


@click.command()
@click.argument("name")
@pass_nearest
def reembed(config: Config, name: str) -> None:
    """Make NAME the database's embedder, and embed everything again.

    If it is stopped, any program that opens the database goes on with the work.
    """
    with Link(replace(config, embedder=name), "command") as link:
        link.call(ops.Reembed())
        embed_waiting(link, math.inf)
        print_json(link.call(ops.Stats())["embedder"])
