"""A turn on PostgreSQL beside one on SQLite, and what several workers get through."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

from bench.filling import settle
from bench.operations import perform
from bench.places import DATABASE, scratch
from bench.report import Row, Table, percentiles
from bench.servers import Bouncer, Postgres, Relay, through
from bench.talk import Talk
from bench.turns import Exchanges, exchanges, timed
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext, ops

MOST_AGAINST_SQLITE = 1.5
_WARM_UP, _BLOCK = 10, 20  # turns; the cases take blocks in turn, so noise falls on all alike
_ADDED_SECONDS = 0.001
_PACKAGES = ("psycopg", "psycopg-pool")


def _fill(database: Path | str, talk: Talk, cache: Path, threads: int, events: int) -> None:
    with LibraryOfContext(database, embedder=CachedModel(cache)) as library:
        for number in range(threads):
            entries = [{"message": turn.message} for turn in talk.history(events)]
            perform(library, ops.Ingest, session_id=f"thread-{number}", entries=entries)
        settle(library)


def _work(database: Path | str, number: int, orders: Connection) -> None:
    """Answers each list of exchanges with their times, and then with the wait for indexing."""
    with LibraryOfContext(database) as library:
        thread = library.open_context_governor(f"thread-{number}")

        def turn(asked: str, reply: str) -> None:
            thread.prepare(asked)
            thread.commit(reply)

        settle(library)
        while said := orders.recv():
            seconds = [timed(partial(turn, *pair)) for pair in said]
            orders.send((seconds, timed(lambda: settle(library))))


@contextmanager
def _worker(database: Path | str, number: int, warm_up: Exchanges) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=_work, args=(database, number, theirs))).start()
    theirs.close()
    try:
        ours.send(warm_up)
        ours.recv()
        yield ours
    finally:
        process.kill()
        process.join()


def _wal_bytes(server: Postgres) -> int:
    return int(server.as_admin("SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0])


def _turns(server: Postgres, talk: Talk, cache: Path, events: int, turns: int) -> Table:
    relay = Relay(server.port, _ADDED_SECONDS)
    delayed = f"PostgreSQL, {1000 * _ADDED_SECONDS:g} ms added to each round trip"
    with ExitStack() as stack:
        bouncer = stack.enter_context(Bouncer(server))
        cases: dict[str, Path | str] = {
            "SQLite": stack.enter_context(scratch()) / DATABASE,
            "PostgreSQL": server.new_database(),
            "PostgreSQL behind PgBouncer": through(bouncer.port, server.new_database()),
            delayed: stack.enter_context(relay.to(server.new_database())),
        }
        warm_up, workers = exchanges(talk, _WARM_UP), {}
        for name, database in cases.items():
            _fill(database, talk, cache, 1, events)
            workers[name] = stack.enter_context(_worker(database, 0, warm_up))
        seconds: dict[str, list[float]] = {name: [] for name in cases}
        behind, cpu, trips = (dict.fromkeys(cases, 0.0) for _ in range(3))
        said = iter(exchanges(talk, turns))
        while block := list(islice(said, _BLOCK)):
            for name, worker in workers.items():
                cpu[name] -= server.cpu_seconds()
                trips[name] -= relay.round_trips
                worker.send(block)
                taken, indexing = worker.recv()
                cpu[name] += server.cpu_seconds()
                trips[name] += relay.round_trips
                seconds[name] += taken
                behind[name] += indexing
    rows = [
        {
            "Store": name,
            **percentiles(taken),
            "p50 against SQLite": median(taken) / median(seconds["SQLite"]),
            "Mean with indexing, ms": 1000 * (sum(taken) + behind[name]) / turns,
            "Server CPU, ms": None if name == "SQLite" else 1000 * cpu[name] / turns,
            "Round trips": trips[name] / turns if name == delayed else None,
        }
        for name, taken in seconds.items()
    ]
    ((version,),) = server.as_admin("SHOW server_version")
    notes = [
        f"A turn is `prepare` and `commit` with default settings, on a thread of {events:,} "
        f"events. Each store has a process, and they take {turns} turns, {_BLOCK} at a time.",
        f"PostgreSQL {version.split()[0]} runs with its default settings on the same machine and "
        "disk, and is reached over TCP. Its CPU time and the round trips are for one turn with "
        "its indexing, and for the bench's own wait for that.",
        talk.note,
    ]
    failed = rows[1]["p50 against SQLite"] > MOST_AGAINST_SQLITE
    title = "A turn on each store"
    return Table("stores", title, rows, notes, ("p50 ms",), packages=_PACKAGES, failed=failed)


def _rate(server: Postgres, database: Path | str, count: int, talk: Talk, turns: int) -> Row:
    with ExitStack() as stack:
        warm_up = exchanges(talk, _WARM_UP)
        workers = [stack.enter_context(_worker(database, n, warm_up)) for n in range(count)]
        wal, cpu, started = _wal_bytes(server), server.cpu_seconds(), time.perf_counter()
        for worker in workers:
            worker.send(exchanges(talk, turns // count))
        seconds = [each for worker in workers for each in worker.recv()[0]]
        taken, cpu = time.perf_counter() - started, server.cpu_seconds() - cpu
    row = {"Turns a second": len(seconds) / taken, **percentiles(seconds)}
    if isinstance(database, str):
        row["Server CPU, ms"] = 1000 * cpu / len(seconds)
        row["WAL bytes"] = (_wal_bytes(server) - wal) // len(seconds)
    return row


def _workers(
    server: Postgres, talk: Talk, cache: Path, events: int, turns: int, counts: Sequence[int]
) -> Table:
    url, rows = server.new_database(), []
    with scratch() as folder:
        for name, database in ("SQLite", folder / DATABASE), ("PostgreSQL", url):
            _fill(database, talk, cache, max(counts), events)
            for count in counts:
                row = _rate(server, database, count, talk, turns)
                rows.append({"Store and workers": f"{name}, {count}", **row})
    ((size, stored),) = server.as_admin(
        """SELECT sum(pg_total_relation_size(relid)),
            (SELECT count(*) FROM library_of_context.events) FROM pg_stat_user_tables""",
        url.rpartition("/")[2],
    )
    notes = [
        f"Each worker is a process with a thread of {events:,} events. Together they take {turns} "
        "turns with no pause, and the time runs until all are indexed. The workers and the server "
        "share the machine's cores.",
        f"PostgreSQL's tables and indexes then take {size // stored:,} bytes for each event.",
    ]
    return Table("workers", "Several workers", rows, notes, ("Turns a second",), packages=_PACKAGES)


def stores(talk: Talk, cache: Path, events: int, turns: int, workers: Sequence[int]) -> list[Table]:
    with Postgres() as server:
        tables = [_workers(server, talk, cache, events, turns, workers)] if workers else []
        return [*tables, _turns(server, talk, cache, events, turns)]
