"""Turns a second, as more processes share one database."""

import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

from bench.operations import perform
from bench.report import Table
from bench.talk import Talk
from library_of_context import LibraryOfContext, ops

_EVENTS = 1000  # in each process's thread, before the timing
_WARM_UP = 20  # turns
_ROUNDS = 5  # the counts take turns, so that a machine's changing speed falls on all alike


def _turns_a_second(
    database: Path | str, name: str, texts: list[str], seconds: float, together: Any
) -> float:
    with LibraryOfContext(database, embedder="none") as library:
        said = (f"{text} {n}" for n, text in enumerate(cycle(texts)))
        roles = islice(cycle(("user", "assistant")), _EVENTS)
        entries = [{"message": {"role": role, "content": next(said)}} for role in roles]
        perform(library, ops.Ingest, session_id=name, entries=entries)
        thread = library.open_context_governor(name)

        def turn() -> None:
            thread.prepare(next(said))
            thread.commit(next(said))

        for _ in range(_WARM_UP):
            turn()
        thread.flush(timeout=600)
        together.wait()
        started, turns = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            turn()
            turns += 1
        thread.flush(timeout=600)
        return turns / (time.perf_counter() - started)


def throughput(talk: Talk, database: Path | str, processes: int, seconds: float) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        together = manager.Barrier(processes)
        running = [
            pool.submit(
                _turns_a_second, database, f"{n} of {processes}", talk.pool, seconds, together
            )
            for n in range(processes)
        ]
        return sum(each.result() for each in running)


def processes(talk: Talk, database: Path, counts: Sequence[int], seconds: float) -> Table:
    rounds = [
        [throughput(talk, f"{database}-{n}", count, seconds / _ROUNDS) for count in counts]
        for n in range(_ROUNDS)
    ]
    rates = dict(zip(counts, map(median, zip(*rounds, strict=True)), strict=True))
    rows = [
        {"Processes": count, "Turns a second": rate, "Against the first": rate / rates[counts[0]]}
        for count, rate in rates.items()
    ]
    notes = [
        f"Each process has its own library and a thread of {_EVENTS:,} events, in one file, with "
        '`embedder="none"`. A turn is `prepare` and `commit`, with indexing. '
        f"Each figure is the median of {_ROUNDS} rounds."
    ]
    return Table("processes", "Processes on one database", rows, notes)
