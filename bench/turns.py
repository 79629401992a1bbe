"""The time of a turn, as threads, collections and files grow."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import apsw
import psutil

from bench.filling import THREAD, database, settle
from bench.places import DATABASE, scratch
from bench.report import Row, Table, percentiles
from bench.sides import DATED, blocks, serve, started
from bench.talk import Talk
from library_of_context import LibraryOfContext, RuntimeSettings
from library_of_context.embedding.embedders import DEFAULT, named

Exchanges = list[tuple[str, str]]
MEAN = "Mean with indexing, ms"
_WARM_UP, _WAKINGS = 5, 3
_OTHER_EVENTS = 20  # in each other thread


def timed(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def exchanges(talk: Talk, turns: int) -> Exchanges:
    """Whatever is compared gets the same ones, as a text's length decides its cost."""
    return [(next(talk.fresh), next(talk.fresh)) for _ in range(turns)]


def timings(rounds: Sequence[Sequence[float]]) -> Row:
    """Each round has the seconds of its turns, and last those of its wait for indexing."""
    seconds = [one for some in rounds for one in some[:-1]]
    return percentiles(seconds) | {MEAN: 1000 * sum(map(sum, rounds)) / len(seconds)}


def floor(said: Exchanges, model: str = DEFAULT) -> Row:
    """What no turn can do without: two durable commits and the embedding of one query."""
    embed = named(model).load()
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
    return timings([[*seconds, 0]])


class _Case:
    """What runs in each case's process."""

    def __init__(self, file: Path) -> None:
        self._file, self._bytes, self._sizes = file, file.stat().st_size, []
        self._open(RuntimeSettings())

    def _open(self, settings: RuntimeSettings) -> None:
        self.library = LibraryOfContext(self._file, runtime_settings=settings)
        self._thread = self.library.open_context_governor(THREAD)
        settle(self.library)

    def _turn(self, asked: str, reply: str) -> None:
        self._sizes.append(self._thread.prepare(asked).token_count)
        self._thread.commit(reply)

    def turns(self, said: Exchanges) -> list[float]:
        seconds = [timed(partial(self._turn, *pair)) for pair in said]
        return [*seconds, timed(lambda: settle(self.library))]

    def sizes(self, items: int) -> Row:
        return {
            "Prompt tokens": int(median(self._sizes)),
            "Resident MB": psutil.Process().memory_info().rss // 2**20,
            "Bytes an item": self._bytes // items,
        }

    def wakings(self, said: Exchanges) -> list[float]:
        self.library.close()
        self._open(RuntimeSettings(max_active_threads=1))  # so calling on another retires ours
        seconds = []
        for pair in said:
            self.library.open_context_governor("another").status()
            seconds.append(self.turns([pair])[0])
        return seconds


@contextmanager
def _opened(folder: str) -> Iterator[_Case]:
    case = _Case(Path(folder, DATABASE))
    yield case
    case.library.close()


def turns(
    talk: Talk, cache: Path, events: Sequence[int], books: Sequence[int], others: int, count: int
) -> Table:
    base = events[0]
    cases = {f"{n:,} events": (n, 0, 0) for n in events}
    cases |= {f"{base:,} events, {n:,} books": (base, n, 0) for n in books}
    if others:
        cases[f"{base:,} events, {others:,} other threads"] = base, 0, others
    warm_up, said = [*exchanges(talk, _WARM_UP), (DATED, "Nothing.")], exchanges(talk, count)
    with ExitStack() as stack:
        sides, rows = [], []
        for length, shelved, threads in cases.values():
            sizes = {"events": length, "books": shelved, "others": threads, "each": _OTHER_EVENTS}
            folder = stack.enter_context(database(cache, talk, **sizes))
            ask = stack.enter_context(started("bench.turns", folder))
            sides.append(
                (ask, length + shelved + threads * _OTHER_EVENTS, ask("turns", warm_up)[0])
            )
        rounds = [[ask("turns", some) for ask, *_ in sides] for some in blocks(said)]
        least, woken_by = {"Case": "Floor", **floor(said)}, exchanges(talk, _WAKINGS)
        for name, (ask, items, first), seconds in zip(
            cases, sides, zip(*rounds, strict=True), strict=True
        ):
            row = {"Case": name, **timings(seconds), **ask("sizes", items)}
            waking = median(ask("wakings", woken_by))
            rows.append(row | {"First turn, ms": 1000 * first, "Waking, ms": 1000 * waking})
    for row in rows:
        row["Mean against the first"] = row[MEAN] / rows[0][MEAN]
    notes = [
        f"A turn is `prepare` and `commit` with default settings; {count} of them, with no pause. "
        "Each case has a process, and they take turns. The mean adds the waits for indexing.",
        "The floor is two durable SQLite commits and one query embedding. The first case's mean "
        f"with indexing is {rows[0][MEAN] / least[MEAN]:.2f} times the floor's.",
        "The first turn is that of a new process, with the model loaded. Waking is a turn on a "
        "retired thread. Bytes an item is the file's size over its events and books.",
        talk.note,
    ]
    return Table("turns", "The time of a turn", [*rows, least], notes, ("p50 ms", "p99 ms", MEAN))


if __name__ == "__main__":
    serve(_opened)
