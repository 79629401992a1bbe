"""Many clients, threads or workers, and the room that they take."""

from pathlib import Path

from bench import datasets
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
@number("--threads", 5000)
@number("--events", 100_000, "In all those threads together.")
@number("--large", 2000, "Requests of 1 MB.", least=0)
@number("--rest", 10, "Idle seconds at the end.", least=0)
@number("--distinct", 1500, "Texts that the messages repeat; more cost more embedding.", least=10)
def soak(threads: int, events: int, large: int, rest: int, distinct: int) -> Table:
    """Resident memory over a long load, and the WAL afterwards."""
    from bench.soak import soak

    return soak(Talk((), distinct), threads, events, large, rest)


@table(datasets.WHERE)
@paths
@number("--messages", 2200, "In the long thread of each data set.")
@cache
def room(paths: list[Path], messages: int, cache: Path) -> Table:
    """Database bytes for a byte of chat."""
    from bench.room import room

    return room(paths, messages, cache)
