"""Resident memory and the WAL under a long load."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import psutil

from bench.daemon import Daemon, serving
from bench.places import DATABASE, scratch
from bench.report import Lines, Row, Table
from bench.talk import Talk

_CLIENTS = 8
_LARGE_BYTES = 10**6
_PREPARE_EVERY = 10
_STEPS = 25  # of one host that resends its transcript


async def _soak(
    daemon: Daemon, folder: Path, talk: Talk, threads: int, events: int, large: int, rest: float
) -> tuple[list[Row], dict[str, dict[float, float]]]:
    process, started = psutil.Process(daemon.process.pid), time.monotonic()
    resident: dict[float, float] = {}
    logged: dict[float, float] = {}
    texts, rows, errors = cycle(talk.pool), [], 0

    def sample() -> None:
        now, wal = round(time.monotonic() - started, 2), folder / f"{DATABASE}-wal"
        resident[now] = process.memory_info().rss / 1e6
        logged[now] = wal.stat().st_size / 1e6 if wal.exists() else 0.0

    async def post(path: str, **body: object) -> None:
        nonlocal errors
        try:
            await http.post(f"/context/{path}", **body)
        except (aiohttp.ClientError, TimeoutError):
            errors += 1

    async def watch() -> None:
        while True:
            sample()
            await asyncio.sleep(0.5)

    async def search() -> None:
        for number in cycle(range(threads)):
            await post("search", session_id=f"short-{number}", subject=next(texts))
            await asyncio.sleep(0.1)

    async def short_thread(number: int) -> None:
        name = f"short-{number}"
        for event in range(events // threads):
            if event % _PREPARE_EVERY:
                role = "assistant" if event % 2 else "user"
                await post("commit", session_id=name, role=role, content=next(texts))
            else:
                await post("prepare", session_id=name, user_message=next(texts))

    async def large_requests(first: int) -> None:
        messages, size = [], 0
        while size < _LARGE_BYTES:
            for role in "user", "assistant":
                messages.append({"role": role, "content": " ".join(islice(texts, 100))})
                size += len(messages[-1]["content"])
        for _ in range(min(_STEPS, large - first)):
            messages.append({"role": "user", "content": next(texts)})
            await post("govern", session_id=f"large-{first}", messages=messages)
            messages.append({"role": "assistant", "content": next(texts)})

    async def share(work: Callable[[int], Awaitable[None]], numbers: Iterable[int]) -> None:
        async def client() -> None:
            for number in waiting:
                await work(number)

        waiting = iter(numbers)
        await asyncio.gather(*(client() for _ in range(_CLIENTS)))

    async def phase(name: str, work: Awaitable[None]) -> None:
        first, failed, began = len(resident), errors, time.monotonic()
        await work
        sample()
        memory, wal = (list(curve.values())[first - 1 :] for curve in (resident, logged))
        stats = await http.get("/stats")
        rows.append(
            {
                "Phase": name,
                "Seconds": time.monotonic() - began,
                "Peak MB": max(memory),
                "End MB": memory[-1],
                "Peak WAL MB": max(wal),
                "End WAL MB": wal[-1],
                "Live threads": stats["runtime"]["live_threads"],
                "Events": stats["sqlite"]["thread_events"],
                "Unindexed": stats["sqlite"]["pending_embeddings"],
                "Errors": errors - failed,
            }
        )

    async def idle() -> None:
        await http.indexed()
        await asyncio.sleep(rest)

    sample()
    async with daemon.client() as http, asyncio.TaskGroup() as group:
        watching, searching = group.create_task(watch()), group.create_task(search())
        await phase(f"{threads:,} short threads", share(short_thread, range(threads)))
        await phase(f"{large:,} requests of 1 MB", share(large_requests, range(0, large, _STEPS)))
        searching.cancel()
        await phase(f"Indexing, then {rest:g} s idle", idle())
        watching.cancel()
    return rows, {"resident memory": resident, "WAL": logged}


def soak(talk: Talk, threads: int, events: int, large: int, rest: float) -> Table:
    with scratch() as folder, serving(folder) as daemon:
        rows, curves = asyncio.run(_soak(daemon, folder, talk, threads, events, large, rest))
    notes = [
        f"{_CLIENTS} clients call `serve`, which has default settings, while another searches. "
        f"One event in {_PREPARE_EVERY} builds a prompt. A large request is a transcript to "
        f"govern, which is resent {_STEPS} times as it grows.",
        f"The messages repeat {len(talk.pool):,} distinct texts. The default model runs, but its "
        "cache of recent vectors can spare it from embedding a repeat.",
    ]
    lines = Lines({"": curves}, "seconds", "MB")
    return Table("soak", "Resident memory and the WAL under load", rows, notes, lines=lines)
