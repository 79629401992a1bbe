"""Turns a second over HTTP, as clients are added."""

import asyncio
import time
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import aiohttp

from bench.daemon import Daemon, serving
from bench.filling import database
from bench.report import Row, Table, percentiles
from bench.sides import DATED
from bench.stored import event_ids
from bench.talk import Talk

_RATE, INDEXED = "Turns a second", "With indexing"
# Threads stay the same length however many clients share the work, and every turn must recall.
_EVENTS, _TURNS, _BUDGET, _SPARE_THREADS = 100, 20, 2000, 128


async def load(
    daemon: Daemon, talk: Talk, clients: int, threads: int, seconds: float, acked: set[str]
) -> Row:
    times: list[float] = []
    errors, names = 0, cycle(f"other-{n}" for n in range(threads))

    async def turn(session_id: str) -> None:
        for path, field in ("prepare", "user_message"), ("commit", "content"):
            text = next(talk.fresh)
            body = {"session_id": session_id, "event_id": f"timed-{text.split()[-1]}", field: text}
            await http.post(f"/context/{path}", token_budget=_BUDGET, **body)
            acked.add(body["event_id"])

    async def client() -> None:
        nonlocal errors
        for session_id in (name for name in names for _ in range(_TURNS)):
            if (asked := time.perf_counter()) > started + seconds:
                return
            try:
                await turn(session_id)
                times.append(time.perf_counter() - asked)
            except (aiohttp.ClientError, TimeoutError):
                errors += 1

    async with daemon.client() as http:
        await turn(first := next(names))
        await http.post("/context/build", session_id=first, focus=DATED, token_budget=_BUDGET)
        await http.flush(first)
        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        answered = time.perf_counter() - started
        await http.indexed()
        indexed = time.perf_counter() - started
    rates = {_RATE: len(times) / answered, INDEXED: len(times) / indexed}
    return rates | percentiles(times) | {"Errors": errors}


def clients(talk: Talk, cache: Path, counts: Sequence[int], seconds: float) -> Table:
    rows, threads = [], max(counts) + _SPARE_THREADS
    for count in counts:
        acked: set[str] = set()
        with database(cache, talk, events=0, others=threads, each=_EVENTS) as folder:
            with serving(folder) as daemon:
                row = asyncio.run(load(daemon, talk, count, threads, seconds, acked))
            rows.append({"Clients": count, **row, "Lost": len(acked - set(event_ids(folder)))})
    for row in rows:
        row["Against the first"] = row[_RATE] / (rows[0][_RATE] or 1)
    notes = [
        f"Each client sends `prepare` and `commit` with no pause for {seconds:g} s to a fresh "
        f"`serve`, at a budget of {_BUDGET:,} tokens. It has a thread of {_EVENTS} events to "
        f"itself, and takes another after {_TURNS} turns. The clients share the server's machine.",
        '"With indexing" also counts the wait for the backlog. "Lost" counts acknowledged '
        "events that are not in the file afterwards.",
        talk.note,
    ]
    failed = any(row["Lost"] for row in rows)
    return Table("clients", "HTTP clients", rows, notes, (_RATE, INDEXED, "p99 ms"), failed=failed)
