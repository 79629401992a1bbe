"""One command for each table. A command's module loads only when it runs."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from bench import datasets, places, report
from bench.report import Table
from bench.talk import DISTINCT, Talk
from bench.vectors import CachedModel

_PATH = click.Path(exists=True, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_CACHE = Path.home() / ".cache" / "library-of-context-bench"


@click.group(context_settings={"show_default": True, "max_content_width": 100})
def main() -> None:
    """Benchmarks of Library of Context. Peers and plots need `pip install -e '.[bench]'`."""


def _save(table: Table, folder: Path) -> None:
    report.save(table, folder)
    if table.lines or table.bars:
        from bench.plots import draw  # Matplotlib is slow to import, and is only in the extra

        draw(table).savefig(folder / f"{table.name}.png", dpi=100)


def table(epilog: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function that returns a table, or several."""

    def command(measure: Callable[..., Table | Iterable[Table]]) -> click.Command:
        @main.command(epilog=epilog)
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


paths = click.argument("paths", nargs=-1, required=True, type=_PATH)
cache = click.option(
    "--cache",
    default=_CACHE,
    type=_FOLDER,
    show_default="~/.cache/library-of-context-bench",
    help="Keeps embeddings and filled databases between runs.",
)
chat = click.option(
    "--chat", multiple=True, type=_PATH, help="Use a LoCoMo file's turns, not synthetic ones."
)
distinct = number("--distinct", DISTINCT, "Texts that stored history repeats.", least=10)
most_chats = number("--chats", None, "At most this many of each data set, evenly spaced.")


@table(datasets.WHERE)
@paths
@click.option("--filler", multiple=True, type=_PATH, help="LongMemEval, for impersonal chats.")
@numbers("--other-chats", "0", "How many of those to mix in.")
@click.option(
    "--system", "systems", multiple=True, type=click.Choice(["ours", "mem0", "langgraph"])
)
@number("--budget", 4000)
@cache
def everyday(
    paths: list[Path],
    filler: list[Path],
    other_chats: list[int],
    systems: list[str],
    budget: int,
    cache: Path,
) -> Table:
    """What a user's new chat gets of their earlier ones. bench/data/everyday has such users."""
    from bench.everyday import everyday

    others, chosen = datasets.impersonal(filler), systems or ["ours", "mem0", "langgraph"]
    if max(other_chats) > len(others):
        raise datasets.DataError(f"--filler holds {len(others)} impersonal chats. Give more.")
    return everyday(datasets.chats(paths), others, other_chats, chosen, budget, CachedModel(cache))


@table(datasets.WHERE)
@click.argument("paths", nargs=-1, type=_PATH)
@click.option("--write", is_flag=True, help="Replace the files in loc/embedding/models.")
def fit(paths: list[Path], write: bool) -> Table:
    """Fit the built-in models' calibrations."""
    from bench.fitting import fit

    return fit(paths, write=write)


@table(datasets.WHERE)
@paths
@numbers("--budgets", "1000,2000,4000,8000,16000")
@click.option(
    "--system",
    "systems",
    multiple=True,
    type=click.Choice(["ours", "llamaindex", "mem0", "langgraph", "trim"]),
    help="Only this one; may be repeated.",
)
@most_chats
@cache
def recall(
    paths: list[Path], budgets: list[int], systems: list[str], chats: int | None, cache: Path
) -> Iterable[Table]:
    """Labelled evidence in the prompt, beside the peers."""
    from bench.recall import SYSTEMS, recall

    chosen = [system for system in SYSTEMS if system in (systems or SYSTEMS)]
    return recall(datasets.chats(paths, chats), chosen, budgets, CachedModel(cache))


@table(datasets.WHERE)
@paths
@most_chats
@cache
def signals(paths: list[Path], chats: int | None, cache: Path) -> Table:
    """What each ranking signal is worth on each data set."""
    from bench.signals import signals

    return signals(datasets.chats(paths, chats), CachedModel(cache))


@table(datasets.WHERE)
@paths
@numbers("--budgets", "2000,4000,12000")
@click.option("--call", "calls", multiple=True, type=click.Choice(["prepare", "govern"]))
@most_chats
@cache
def live(
    paths: list[Path], budgets: list[int], calls: list[str], chats: int | None, cache: Path
) -> Table:
    """Labelled evidence in the prompt when each question is a real turn."""
    from bench.chats import WAYS, live

    return live(datasets.chats(paths, chats), calls or WAYS, budgets, CachedModel(cache))


@table(datasets.WHERE)
@paths
@numbers("--turns", "15,30,50,100,200", "Where to read the cost so far.")
@number("--chats", 4, "At most this many of each data set, evenly spaced.")
@cache
def cost(paths: list[Path], turns: list[int], chats: int, cache: Path) -> Table:
    """What a chat costs, beside its whole history with a prompt cache."""
    from bench.chats import cost

    return cost(datasets.chats(paths, chats), turns or [1], CachedModel(cache))


@table(datasets.WHERE)
@paths
@number("--chats", 5, "At most this many of each data set, evenly spaced.")
@number("--questions", 20, "At most this many of each chat, evenly spaced.")
def models(paths: list[Path], chats: int | None, questions: int | None) -> Table:
    """The built-in embedding models: recall, download, memory and the first prompt."""
    from bench.models import models

    some = datasets.chats(paths, chats)
    return models([c._replace(questions=datasets.spaced(c.questions, questions)) for c in some])


@table()
@paths
@number("--budget", 16_000, least=256)
@click.option("--trim/--no-trim", default=True, help="Also measure LangChain's trim_messages.")
@cache
def agents(paths: list[Path], budget: int, trim: bool, cache: Path) -> Table:
    """Valid requests, cached cost, and whether the agent could take its next step.

    A path is a JSON file with one agent's `messages`, in OpenAI's chat form or Anthropic's, or a
    folder of such files.
    """
    from bench.agents import agents

    return agents(paths, budget, CachedModel(cache), trim=trim)


@table()
@paths
@click.option("--model", default="claude-sonnet-4-6", help="Whose window and prices apply.")
@click.option("--cliff/--no-cliff", default=True, help="Also measure CliffCompaction.")
@cache
def bills(paths: list[Path], model: str, cliff: bool, cache: Path) -> Table:
    """A Claude Code session's whole bill, beside masking and CliffCompaction at a like size.

    A path is a JSON file with a session's `messages` in Anthropic's form and their `times` in ISO
    8601, or a folder of such files.
    """
    from bench.bills import bills

    return bills(paths, model, CachedModel(cache), cliff=cliff)


@table()
@numbers("--events", "1000,10000,100000", "The shortest also serves the other cases.")
@numbers("--books", "10000,100000")
@number("--others", 1000, "Other threads in the file.", least=0)
@number("--turns", 200, "Timed turns in each case.")
@chat
@distinct
@cache
def turns(
    events: list[int],
    books: list[int],
    others: int,
    turns: int,
    chat: list[Path],
    distinct: int,
    cache: Path,
) -> Table:
    """The time of a turn at each size, waking, bytes an event, and the floor."""
    from bench.turns import turns as measure

    return measure(Talk(chat, distinct), cache, events or [1], books, others, turns)


@table()
@number("--events", 1000, "In the thread.")
@number("--turns", 500, "Timed turns.")
@chat
@distinct
@cache
def spending(events: int, turns: int, chat: list[Path], distinct: int, cache: Path) -> Table:
    """Where the processor's time goes in a turn."""
    from bench.spending import spending

    return spending(Talk(chat, distinct), cache, events, turns)


@table()
@number("--vectors", 1_000_000, "Building usearch's graphs on a million takes many minutes.")
@chat
@distinct
@cache
def scans(vectors: int, chat: list[Path], distinct: int, cache: Path) -> Table:
    """Our scan of sign bits beside usearch's exact search and its HNSW graphs."""
    from bench.scans import scans

    return scans(Talk(chat, distinct), cache, vectors)


@table()
@numbers("--threads", "10,18")
@number("--events", 10_000, "In each thread.")
@number("--turns", 180, "For each number of threads.")
@chat
@distinct
@cache
def rotating(
    threads: list[int], events: int, turns: int, chat: list[Path], distinct: int, cache: Path
) -> Table:
    """The time of a turn and resident memory, when turns go round several long threads."""
    from bench.rotating import rotating

    return rotating(Talk(chat, distinct), cache, threads or [1], events, turns)


@table()
@number("--events", 1000, "For the turns and the first prompt.", least=10)
@number("--memory-events", 10_000, "For resident memory.", least=10)
@number("--turns", 200)
@click.option("--model", default="granite", type=click.Choice(["granite", "minilm"]))
@chat
@distinct
@cache
def peers(chat: list[Path], distinct: int, cache: Path, **settings: Any) -> Table:
    """A turn, resident memory and the first prompt, beside the peers with the same model."""
    from bench.peers import peers

    return peers(Talk(chat, distinct), cache, **settings)


@table()
@numbers("--clients", "1,8,64,256")
@number("--seconds", 15, "For each number of clients.")
@chat
@distinct
@cache
def clients(
    clients: list[int], seconds: int, chat: list[Path], distinct: int, cache: Path
) -> Table:
    """Turns a second against `serve`."""
    from bench.clients import clients as measure

    return measure(Talk(chat, distinct), cache, clients or [1], seconds)


@table()
@paths
@numbers("--sessions", "100,1000")
@number("--runs", 7)
def projects(paths: tuple[Path, ...], sessions: list[int], runs: int) -> Table:
    """The time of `search` and of a hook, in projects made of these Claude Code transcripts."""
    from bench.projects import projects

    return projects(paths, sessions, runs)


@table()
@number("--events", 1000, "The usual size. Everything is also timed at ten times that.", least=20)
@number("--runs", 5, "Of each call.")
@click.option("--store", "stores", multiple=True, type=click.Choice(["sqlite", "postgres"]))
@click.option("--only", default="", help="Time only the features whose names hold this.")
@chat
@distinct
@cache
def features(
    events: int,
    runs: int,
    stores: list[str],
    only: str,
    chat: list[Path],
    distinct: int,
    cache: Path,
) -> Iterable[Table]:
    """Each feature through each interface, on both databases, at two sizes."""
    from bench.features.table import features

    for store in stores or ("sqlite", "postgres"):
        yield features(Talk(chat, distinct), cache, store, events, runs, only)


@table(datasets.WHERE)
@paths
@number("--messages", 2200, "In the long thread of each data set.")
@cache
def room(paths: list[Path], messages: int, cache: Path) -> Table:
    """Database bytes for a byte of chat."""
    from bench.room import room

    return room(paths, messages, cache)


@table()
@numbers("--chats", "50,5000", "Of one user.")
@number("--turns", 60)
@chat
@distinct
@cache
def memories(chats: list[int], turns: int, chat: list[Path], distinct: int, cache: Path) -> Table:
    """A page of memories and a new chat's first prompt, as a user's chats grow."""
    from bench.memories import memories

    with places.scratch() as folder:
        return memories(folder, Talk(chat, distinct), cache, chats, turns)


@table()
@number("--events", 1000, "In each thread.")
@number("--turns", 400, "Timed turns in each case.")
@numbers("--workers", "1,2,4")
@chat
@distinct
@cache
def stores(
    events: int, turns: int, workers: list[int], chat: list[Path], distinct: int, cache: Path
) -> list[Table]:
    """A turn on PostgreSQL beside SQLite: time, round trips, the server's CPU, and more workers.

    It starts a server and a PgBouncer of its own, so both must be installed.
    """
    from bench.stores import stores

    return stores(Talk(chat, distinct), cache, events, turns, workers)


@table()
@number("--kills", 1000)
@number("--postgres-kills", 300, "Of workers and of a server that this starts.", least=0)
@number("--power-cuts", 500, least=0)
@number("--seed", 0, least=0)
def crashes(kills: int, postgres_kills: int, power_cuts: int, seed: int) -> Table:
    """Kill processes and cut the power at random moments, and count what was lost."""
    from bench.crashes import crashes

    with places.scratch() as folder:
        return crashes(folder, kills, postgres_kills, power_cuts, seed)


@table()
@number("--steps", 100_000)
@click.option("--release", type=click.Choice(["2.0.0"]), help="Test that in place of this code.")
def overlaps(steps: int, release: str | None) -> Table:
    """Run users' calls in overlapping order, and count what was lost, revived or leaked."""
    from bench.overlaps.table import overlaps

    with places.scratch() as folder:
        return overlaps(folder, steps, release)


@table()
@number("--threads", 5000)
@number("--events", 100_000, "In all those threads together.")
@number("--large", 2000, "Requests of 1 MB.", least=0)
@number("--rest", 10, "Idle seconds at the end.", least=0)
@number("--distinct", 1500, "Texts that the messages repeat; more cost more embedding.", least=10)
def soak(threads: int, events: int, large: int, rest: int, distinct: int) -> Table:
    """Resident memory over a long load, and the WAL afterwards."""
    from bench.soak import soak

    return soak(Talk((), distinct), threads, events, large, rest)


@table()
@number("--requests", 5000)
@cache
def inspect(requests: int, cache: Path) -> Table:
    """Writing, opening and searching the `inspect` page of a long thread. It needs Chromium."""
    from bench.inspecting import inspecting

    return inspecting(Talk(), requests, cache)


@table()
@numbers("--megabytes", "5,50")
def results(megabytes: list[int]) -> Table:
    """Time and memory for a very large tool result. It needs the `test` extra."""
    from bench.results import results

    return results(megabytes)


@table()
@numbers("--pages", "100,1000")
@numbers("--rows", "10000,100000")
def reading(pages: list[int], rows: list[int]) -> Table:
    """Time and memory for reading and shelving long files. It needs the `test` extra."""
    from bench.reading import reading

    return reading(pages, rows)


@table()
@paths
def readers(paths: list[Path]) -> Table:
    """Words kept from the files in some folders, beside other readers that are installed.

    The reference is the text that pdftotext finds, after LibreOffice has printed an office file.
    """
    from bench.reading import readers

    return readers(paths)


if __name__ == "__main__":
    main(prog_name="python -m bench")
