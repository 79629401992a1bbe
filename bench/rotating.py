"""Turns that go round several long threads, and the memory that those threads take."""

from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

import psutil

from bench.filling import THREAD, database, settle
from bench.places import DATABASE
from bench.report import Row, Table
from bench.talk import Talk
from bench.turns import timed
from library_of_context import LibraryOfContext

_MB = 2**20


def _turn(library: LibraryOfContext, name: str, talk: Talk) -> float:
    thread = library.open_context_governor(name)
    return timed(lambda: (thread.prepare(next(talk.fresh)), thread.commit(next(talk.fresh))))


def rotating(talk: Talk, cache: Path, counts: list[int], events: int, turns: int) -> Table:
    rows: list[Row] = []
    with (
        database(cache, talk, events=1, others=max(counts), each=events) as folder,
        LibraryOfContext(folder / DATABASE) as library,
    ):
        _turn(library, THREAD, talk)
        settle(library)
        idle = psutil.Process().memory_info().rss
        for count in counts:
            names = [f"other-{n}" for n in range(count)]
            for name in names:
                _turn(library, name, talk)
            seconds = [_turn(library, name, talk) for name in islice(cycle(names), turns)]
            behind = timed(lambda: settle(library))
            health = library.stats()["runtime"]
            above_idle = psutil.Process().memory_info().rss - idle
            rows.append(
                {
                    "Threads": count,
                    "Mean with indexing, ms": 1000 * (fmean(seconds) + behind / turns),
                    "Reported, MB": health["cache_bytes"] // _MB,
                    "Resident above idle, MB": above_idle // _MB,
                    "That over `ram_bytes`": above_idle / health["cache_limit_bytes"],
                }
            )
    for row in rows:
        row["Time against the first"] = (
            row["Mean with indexing, ms"] / rows[0]["Mean with indexing, ms"]
        )
    notes = [
        f"Each thread has {events:,} events, and each of {turns} turns goes to the next thread. "
        f"Idle is {idle // _MB} MB: the process with its model, after one turn on a short thread."
    ]
    return Table("rotating", "Going round long threads", rows, notes)
