"""Commands on books and desks."""

import time
from contextlib import suppress
from typing import Any

import click

from library_of_context import ops
from library_of_context.cli.common import call, json_object, print_json
from library_of_context.cli.embedding import embed_waiting
from library_of_context.cli.flags import options
from library_of_context.cli.projects import pass_nearest
from library_of_context.cli.terminal import printable
from library_of_context.model.values import WorkingSet
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import Link
from library_of_context.text.excerpts import around_match
from library_of_context.text.words import terms

_SETTLE_SECONDS = 30  # then a search goes on, with what is left matched by its words
_SHOWN_CHARS = 400  # of each hit: about five lines of a terminal
_JSON: dict[str, Any] = {"type": json_object, "metavar": "JSON"}
described = options(
    click.option("--metadata", "catalog", help="To filter by.", **_JSON),
    click.option("--importance", default=0.5, help="From 0 to 1."),
)
_filters = click.option("--filters", "catalog_filters", help="Metadata to match.", **_JSON)
_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_desk_options = options(
    click.argument("subject", metavar="FOCUS"),
    click.option("--session", "session_id", required=True, help="The thread."),
    click.option("--budget", "token_budget", default=4000, help="In tokens."),
    click.option("--top-k", "max_books", default=12, help="The most books."),
    click.option("--pin", "keep_open", multiple=True, metavar="ID", help="Put this book first."),
    _filters,
)


@click.command()
@click.argument("text")
@click.option("--id", "book_id", help="An id in use replaces that book.")
@click.option("--source", default="cli", help="Where it is from.")
@click.option("--ttl", "shelf_life_seconds", type=float, help="Seconds until it expires.")
@described
@click.pass_obj
def shelve(config: Config, /, **fields: Any) -> None:
    """Store one book for the project."""
    print_json(call(config, ops.Shelve, **fields))


@click.command()
@click.argument("subject", metavar="QUERY")
@click.option("--top-k", "max_books", default=8, help="The most books.")
@click.option("--minimum-score", "minimum_relevance", default=0.0, help="From 0 to 1.")
@_filters
@_as_json
@pass_nearest
def consult(config: Config, /, as_json: bool, **fields: Any) -> None:
    """Search the project's books."""
    op = ops.parse(ops.Consult, fields)
    with Link(config, "command") as link:
        embed_waiting(link, _SETTLE_SECONDS)
        hits = link.call(op)
    if as_json:
        print_json(hits)
        return
    for rank, hit in enumerate(hits, 1):
        shown = " ".join(around_match(hit.record.text, terms(op.subject), _SHOWN_CHARS).split())
        click.echo(
            printable(
                f"{rank}. {hit.score:.2f}  {hit.record.source}  [{hit.record.id}]\n   {shown}"
            )
        )
    if not hits:
        click.echo("Nothing matches.")


def _show(desk: WorkingSet) -> None:
    click.echo(printable(desk.context) or "The desk is empty.")


@click.command()
@_desk_options
@_as_json
@pass_nearest
def desk(config: Config, /, as_json: bool, **fields: Any) -> None:
    """Gather the best material on a subject within a budget."""
    op = ops.parse(ops.LayOut, fields)
    with Link(config, "command") as link:
        embed_waiting(link, _SETTLE_SECONDS)
        (print_json if as_json else _show)(link.call(op))


@click.command("watch-desk")
@_desk_options
@click.option(
    "--interval", default=30.0, type=click.FloatRange(0, 10**6, min_open=True), help="In seconds."
)
@click.pass_obj
def watch_desk(config: Config, /, interval: float, **fields: Any) -> None:
    """Print the desk at each interval, until Ctrl+C."""
    op = ops.parse(ops.LayOut, fields)
    with suppress(KeyboardInterrupt), Link(config, "command") as link:
        while True:
            embed_waiting(link, _SETTLE_SECONDS)
            _show(link.call(op))
            time.sleep(interval)


@click.command()
@click.argument("record_id")
@pass_nearest
def discard(config: Config, record_id: str) -> None:
    """Erase one of the project's books for good."""
    print_json({"deleted": call(config, ops.DeleteBook, book_id=record_id)})


@click.command()
@pass_nearest
def purge(config: Config) -> None:
    """Erase expired books, and give unused room back to the disk."""
    print_json({"purged": call(config, ops.Purge)})
