"""The time that one call takes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from bench import places
from bench.commands.options import (
    cache,
    chat,
    distinct,
    number,
    numbers,
    paths,
    table,
)
from bench.report import Table
from bench.talk import Talk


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
@paths
@numbers("--sessions", "100,1000")
@number("--runs", 7)
def projects(paths: tuple[Path, ...], sessions: list[int], runs: int) -> Table:
    """The time of `search` and of a hook, in projects made of these Claude Code transcripts."""
    from bench.projects import projects

    return projects(paths, sessions, runs)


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
