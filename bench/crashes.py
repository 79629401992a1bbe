"""Kill any of several processes at random moments, and check what their database holds."""

import multiprocessing
import random
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from tqdm import trange

from bench.ledger import FAULTS, Hashed, Ledger, work
from bench.operations import perform
from bench.places import DATABASE
from bench.power import power_cuts
from bench.report import Table
from bench.servers import Postgres
from library_of_context import LibraryOfContext, ops

_WORKERS = 3
_LONGEST_SECONDS = 0.05  # between kills: a few turns of each worker
_AT_START_UP = 0.1  # this share of the kills does not wait for the victim's first write
_ALL_AT_ONCE = 0.05  # this share kills every worker, so that the next one recovers the WAL
_SERVER_EVERY = 5  # kills; the server goes too, and the other workers must carry on
_CHECK_EVERY = 50  # kills
_PATIENCE_SECONDS = 120

# Workers are forked from a process that has imported everything, so a restart is quick.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["bench.warm"])


def _work(database: Path | str, worker: int, first: int, acknowledged: Connection) -> None:
    with LibraryOfContext(database, embedder=Hashed()) as library:
        for number in work(library, worker, first):
            acknowledged.send(number)


class Crew:
    """A worker that is started again repeats the write that had no answer, as a client would."""

    def __init__(self, database: Path | str) -> None:
        self._database, self.ledger = database, Ledger()
        self._running: dict[int, tuple[multiprocessing.Process, Connection]] = {}
        self._writing: set[int] = set()
        for worker in range(_WORKERS):
            self.start(worker)

    def start(self, worker: int) -> None:
        reading, writing = _context.Pipe(duplex=False)
        arguments = self._database, worker, self.ledger.next_of[worker], writing
        (process := _context.Process(target=_work, args=arguments, daemon=True)).start()
        writing.close()
        self._running[worker] = process, reading
        self._writing.discard(worker)

    def listen(self, seconds: float, until_writing: int | None = None) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and until_writing not in self._writing:
            pipes = {pipe: worker for worker, (_, pipe) in self._running.items()}
            for pipe in wait(list(pipes), left):
                self.ledger.acknowledge(pipes[pipe], pipe.recv())  # EOFError: it failed by itself
                self._writing.add(pipes[pipe])

    def kill(self, worker: int) -> None:
        process, pipe = self._running.pop(worker)
        process.kill()
        process.join()
        with pipe, suppress(EOFError):
            while True:
                self.ledger.acknowledge(worker, pipe.recv())

    def stop(self) -> None:
        for worker in list(self._running):
            self.kill(worker)


def crash(
    database: Path | str, kills: int, seed: int = 0, server: Postgres | None = None
) -> dict[str, int]:
    """Counts of what happened. Each of FAULTS must be 0."""
    crew, chance, faults = Crew(database), random.Random(seed), Counter(dict.fromkeys(FAULTS, 0))
    try:
        for kill in trange(1, kills + 1, unit="kill", disable=None):
            victim = chance.randrange(_WORKERS)
            if chance.random() > _AT_START_UP:
                crew.listen(_PATIENCE_SECONDS, until_writing=victim)
            crew.listen(chance.uniform(0, _LONGEST_SECONDS))
            if server and kill % _SERVER_EVERY == 0:
                for worker in range(_WORKERS):  # one that finds no server at its start gives up
                    crew.listen(_PATIENCE_SECONDS, until_writing=worker)
                server.kill()
                server.start()
            victims = range(_WORKERS) if chance.random() < _ALL_AT_ONCE else [victim]
            for worker in victims:
                crew.kill(worker)
            if kill % _CHECK_EVERY == 0:
                faults |= crew.ledger.faults(database)
            for worker in victims:
                crew.start(worker)
    finally:
        crew.stop()
    with LibraryOfContext(database, embedder=Hashed()) as library:
        perform(library, ops.Settle, timeout_seconds=_PATIENCE_SECONDS)
        unindexed = library.stats()["sqlite"]["pending_embeddings"]
    faults |= crew.ledger.faults(database) + Counter({"Left unindexed": unindexed})
    counts = {"Failures": kills, "Acknowledged writes": sum(crew.ledger.next_of.values())}
    return counts | {name: faults[name] for name in FAULTS}


def crashes(folder: Path, kills: int, postgres_kills: int, cuts: int, seed: int) -> Table:
    columns = {"Kills": crash(folder / DATABASE, kills, seed)}
    columns["Power cuts"] = power_cuts(folder / "power", cuts, seed)
    if postgres_kills:
        with Postgres() as server:
            columns["Kills on PostgreSQL"] = crash(
                server.new_database(), postgres_kills, seed, server
            )
    rows = [
        {"Measure": name, **{title: counts[name] for title, counts in columns.items()}}
        for name in columns["Kills"]
    ]
    notes = [
        f"{_WORKERS} processes take turns on two shared threads, replace a document, erase events "
        "and index, with a hashing embedder. One of them, or all, is killed outright and started "
        "again; it repeats the write that had no answer, with its id.",
        "For a power cut, a VFS notes each write and sync. At a random write, the files are "
        "copied as they were last synced, plus a random part of the later sectors in a random "
        "order. Each copy is opened, and must hold all that was acknowledged until then.",
        f"On PostgreSQL, one kill in {_SERVER_EVERY} first takes every process of the server, "
        "which is then started again. The workers that live go on without an error.",
    ]
    failed = any(counts[name] for counts in columns.values() for name in FAULTS)
    return Table("crashes", "Crashes", rows, notes, failed=failed)
