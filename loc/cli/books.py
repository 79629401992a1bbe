"""Commands on books and desks."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from library_of_context.cli.common import call, json_object, options, print_json, printable
from library_of_context.core import ops
from library_of_context.core.errors import InputError
from library_of_context.core.excerpts import around_match
from library_of_context.core.values import WorkingSet
from library_of_context.core.words import terms
from library_of_context.documents.folders import files_in
from library_of_context.documents.reading import read_path, read_stream
from library_of_context.protocols.link import Config, Link

_SETTLE_SECONDS = 30
_JSON: dict[str, Any] = {"type": json_object, "metavar": "JSON"}
_described = options(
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


def _settle(link: Link) -> None:
    """Perhaps no other program has embedded what is waiting. Do some of that now."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    with tqdm(desc="Embedding", unit="text", delay=1, disable=None, leave=False) as bar:
        while True:
            settled = link.call(ops.Settle(timeout_seconds=0.25))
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
@click.argument("text")
@click.option("--id", "book_id", help="An id in use replaces that book.")
@click.option("--source", default="cli", help="Where it is from.")
@click.option("--ttl", "shelf_life_seconds", type=float, help="Seconds until it expires.")
@_described
@click.pass_obj
def shelve(config: Config, /, **fields: Any) -> None:
    """Store one note for the project."""
    print_json(call(config, ops.Shelve, **fields))


@click.command("shelve-document")
@click.argument("path", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--source", help="[default: the absolute path, or stdin]")
@click.option("--chunk-tokens", "chapter_tokens", default=450)
@click.option("--overlap-tokens", default=60)
@click.option("--replace", "replace_edition", is_flag=True, help="Drop the source's old chunks.")
@_described
@click.pass_obj
def shelve_document(config: Config, /, path: Path, source: str | None, **fields: Any) -> None:
    """Store a file, a folder of them, or - for standard input.

    In a folder, hidden files, links and what git ignores are left out.
    """
    piped, path = str(path) == "-", path.resolve()
    source = source or ("stdin" if piped else str(path))
    if piped or not path.is_dir():
        text = (read_stream(sys.stdin.buffer, source) if piped else read_path(path)).text
        books = call(config, ops.ShelveDocument, text=text, source=source, **fields)
        print_json({"ingested": len(books), "source": source})
        return
    ops.parse(ops.ShelveDocument, {"text": "valid?", "source": source, **fields})
    files = [file for file in files_in(path) if not file.name.startswith(config.database.name)]
    ingested = skipped = 0
    with Link(config, "command") as link:
        for each in tqdm(files, desc="Shelving", unit="file", disable=None):
            name = str(Path(source, each.relative_to(path)))
            try:
                given = {"text": read_path(each).text, "source": name, **fields}
                ingested += len(link.call(ops.parse(ops.ShelveDocument, given)))
            except (InputError, PermissionError) as error:
                tqdm.write(f"Skipped: {printable(str(error))}", sys.stderr)
                skipped += 1
    print_json(
        {"ingested": ingested, "source": source, "files": len(files) - skipped, "skipped": skipped}
    )


@click.command()
@click.argument("subject", metavar="QUERY")
@click.option("--top-k", "max_books", default=8, help="The most books.")
@click.option("--minimum-score", "minimum_relevance", default=0.0, help="From 0 to 1.")
@_filters
@_as_json
@click.pass_obj
def consult(config: Config, /, as_json: bool, **fields: Any) -> None:
    """Search the project's books."""
    op = ops.parse(ops.Consult, fields)
    with Link(config, "command") as link:
        _settle(link)
        hits = link.call(op)
    if as_json:
        print_json(hits)
        return
    for rank, hit in enumerate(hits, 1):
        shown = " ".join(around_match(hit.record.text, terms(op.subject), 400).split())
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
@click.pass_obj
def desk(config: Config, /, as_json: bool, **fields: Any) -> None:
    """Gather the best material on a subject within a budget."""
    op = ops.parse(ops.LayOut, fields)
    with Link(config, "command") as link:
        _settle(link)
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
            _settle(link)
            _show(link.call(op))
            time.sleep(interval)


@click.command()
@click.argument("record_id")
@click.pass_obj
def discard(config: Config, record_id: str) -> None:
    """Erase one of the project's books for good."""
    print_json({"deleted": call(config, ops.DeleteBook, book_id=record_id)})


@click.command()
@click.pass_obj
def purge(config: Config) -> None:
    """Erase expired books, and give unused room back to the disk."""
    print_json({"purged": call(config, ops.Purge)})
