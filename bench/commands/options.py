"""What the commands share: their options, and printing and saving their tables."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from bench import datasets, places, report
from bench.report import Table
from bench.talk import DISTINCT

PATH = click.Path(exists=True, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_CACHE = Path.home() / ".cache" / "library-of-context-bench"


def _save(table: Table, folder: Path) -> None:
    report.save(table, folder)
    if table.lines or table.bars:
        from bench.plots import draw  # Matplotlib is slow to import, and is only in the extra

        draw(table).savefig(folder / f"{table.name}.png", dpi=100)


def table(epilog: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function that returns a table, or several."""

    def command(measure: Callable[..., Table | Iterable[Table]]) -> click.Command:
        @click.command(epilog=epilog)
        @click.option("--output", type=_FOLDER, help="Also write JSON, Markdown and a plot there.")
        @functools.wraps(measure)
        def run(output: Path | None, **options: Any) -> None:
            try:
                with places.apart():
                    found = measure(**options)
                    for one in [found] if isinstance(found, Table) else found:
                        click.echo(report.markdown(one))
                        if output:
                            _save(one, output)
                        if one.failed:
                            raise click.ClickException("The table shows a broken promise.")
            except ModuleNotFoundError as error:
                raise click.ClickException(f"{error}. Install the `bench` extra.") from None
            except datasets.DataError as error:
                raise click.ClickException(str(error)) from None

        return run

    return command


def number(name: str, default: int | None, about: str | None = None, least: int = 1) -> Any:
    return click.option(name, default=default, type=click.IntRange(least), help=about)


def numbers(name: str, default: str, about: str | None = None) -> Any:
    def parse(text: str) -> list[int]:
        return sorted({int(part) for part in text.split(",") if part})

    return click.option(name, default=default, type=parse, metavar="N,N", help=about)


paths = click.argument("paths", nargs=-1, required=True, type=PATH)
cache = click.option(
    "--cache",
    default=_CACHE,
    type=_FOLDER,
    show_default="~/.cache/library-of-context-bench",
    help="Keeps embeddings and filled databases between runs.",
)
chat = click.option(
    "--chat", multiple=True, type=PATH, help="Use a LoCoMo file's turns, not synthetic ones."
)
distinct = number("--distinct", DISTINCT, "Texts that stored history repeats.", least=10)
most_chats = number("--chats", None, "At most this many of each data set, evenly spaced.")
