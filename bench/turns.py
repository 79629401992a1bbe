"""The time of a turn, as threads, collections and files grow."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import apsw
import psutil

from bench.filling import THREAD, database, settle
from bench.places import DATABASE, scratch
from bench.report import Row, Table, percentiles
from bench.talk import Talk
from library_of_context import LibraryContextGovernor, LibraryOfContext, RuntimeSettings
from library_of_context.search.embedders import source

Exchanges = list[tuple[str, str]]
_WARM_UP, _WAKINGS = 5, 3
_OTHER_EVENTS = 20  # in each other thread


def timed(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def exchanges(talk: Talk, turns: int) -> Exchanges:
    """Whatever is compared gets the same ones, as a text's length decides its cost."""
    return [(next(talk.fresh), next(talk.fresh)) for _ in range(turns)]


def floor(said: Exchanges) -> Row:
    """What no turn can do without: two durable commits and the embedding of one query."""
    embed = source("minilm").load()
    with scratch() as folder:
        db = apsw.Connection(str(folder / "floor.sqlite"))
        db.execute(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE said (text)"
        ).fetchall()

        def turn(asked: str, reply: str) -> None:
            db.execute("INSERT INTO said VALUES (?)", (asked,))
            embed([asked])
            db.execute("INSERT INTO said VALUES (?)", (reply,))

        seconds = [timed(partial(turn, *pair)) for pair in said[:_WARM_UP] + said][-len(said) :]
        db.close()
    return percentiles(seconds) | {"Mean with indexing, ms": 1000 * fmean(seconds)}


def _measure(folder: Path, talk: Talk, said: Exchanges) -> Row:
    sizes = []

    def turn(thread: LibraryContextGovernor, asked: str, reply: str) -> float:
        return timed(
            lambda: (sizes.append(thread.prepare(asked).token_count), thread.commit(reply))
        )

    # With room for one live thread, calling on another retires ours.
    settings = RuntimeSettings(max_active_threads=1)
    with LibraryOfContext(folder / DATABASE, runtime_settings=settings) as library:
        settle(library)
        thread, wakings = library.open_context_governor(THREAD), []
        for _ in range(1 + _WAKINGS):
            wakings.append(turn(thread, *islice(talk.fresh, 2)))
            settle(library)
            library.open_context_governor("another").status()
    with LibraryOfContext(folder / DATABASE) as library:
        thread = library.open_context_governor(THREAD)
        for _ in range(_WARM_UP):
            turn(thread, *islice(talk.fresh, 2))
            settle(library)
        seconds = [turn(thread, *pair) for pair in said]
        behind = timed(lambda: settle(library))
        resident = psutil.Process().memory_info().rss
    return percentiles(seconds) | {
        "Mean with indexing, ms": 1000 * (sum(seconds) + behind) / len(said),
        "First turn, ms": 1000 * wakings[0],
        "Waking, ms": 1000 * median(wakings[1:]),
        "Prompt tokens": int(median(sizes)),
        "Resident MB": resident // 2**20,
    }


def turns(
    talk: Talk, cache: Path, events: Sequence[int], books: Sequence[int], others: int, count: int
) -> Table:
    base = events[0]
    cases = {f"{n:,} events": (n, 0, 0) for n in events}
    cases |= {f"{base:,} events, {n:,} books": (base, n, 0) for n in books}
    if others:
        cases[f"{base:,} events, {others:,} other threads"] = base, 0, others
    rows, said = [], exchanges(talk, count)
    for name, (length, shelved, threads) in cases.items():
        with database(
            cache, talk, events=length, books=shelved, others=threads, each=_OTHER_EVENTS
        ) as folder:
            stored = length + shelved + threads * _OTHER_EVENTS
            each = (folder / DATABASE).stat().st_size // stored
            rows.append({"Case": name, **_measure(folder, talk, said), "Bytes an item": each})
        if len(rows) == 1:
            least = {"Case": "Floor", **floor(said)}
    for row in rows:
        row["p50 against the first"] = row["p50 ms"] / rows[0]["p50 ms"]
    mean = "Mean with indexing, ms"
    notes = [
        f"A turn is `prepare` and `commit` with default settings; {count} in a row, with no pause. "
        "The mean adds the wait for indexing to catch up afterwards.",
        "The floor is two durable SQLite commits and one query embedding. The first case's mean "
        f"with indexing is {rows[0][mean] / least[mean]:.2f} times the floor's.",
        "The first turn follows opening the file, with the model loaded. Waking is a turn on a "
        "retired thread. Bytes an item is the file's size over its events and books.",
        talk.note,
    ]
    return Table("turns", "The time of a turn", [*rows, least], notes, ("p50 ms", "p99 ms", mean))
