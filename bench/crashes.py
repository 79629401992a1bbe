"""Kill the daemon at random moments, and check what its file holds."""

import asyncio
import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import aiohttp
from tqdm import trange

from bench.daemon import Client, Daemon, serving
from bench.report import Table
from bench.stored import select

FAULTS = "Lost", "Duplicated", "Broken editions", "Failed integrity checks", "Left unindexed"
_WRITERS, _LINES = 6, 40
_LONGEST_SECONDS = 0.3
_AT_START_UP = 0.1  # this share of the kills does not wait for the model


@dataclass
class _Ledger:
    """What the clients were told. An unanswered write is sent again, as a client would."""

    acked: set[str] = field(default_factory=set)
    unanswered: dict[int, str] = field(default_factory=dict)
    numbers: count = field(default_factory=count)
    edition_sent: int = 0
    edition_acked: int = 0


async def _write(http: Client, ledger: _Ledger, writer: int) -> None:
    path, name = ("commit", "content") if writer % 3 else ("prepare", "user_message")
    while True:
        event = ledger.unanswered.setdefault(writer, f"event-{next(ledger.numbers)}")
        body = {"session_id": f"thread-{writer // 2}", "event_id": event, name: event}
        await http.post(f"/context/{path}", **body)
        ledger.acked.add(ledger.unanswered.pop(writer))


async def _replace(http: Client, ledger: _Ledger) -> None:
    while True:
        ledger.edition_sent = edition = ledger.edition_sent + 1
        text = "\n".join(f"edition{edition}line{n} of the manual." for n in range(_LINES))
        sizes = {"chunk_tokens": 64, "overlap_tokens": 0}
        await http.post("/library/ingest", text=text, source="manual", replace_source=True, **sizes)
        ledger.edition_acked = edition
        await asyncio.sleep(0.02)


async def _is_loading(http: Client) -> bool:
    return (await http.get("/stats"))["embedder"]["state"] == "loading"


async def _until_killed(daemon: Daemon, ledger: _Ledger, chance: random.Random) -> None:
    async with daemon.client() as http:
        work = [_replace(http, ledger), *(_write(http, ledger, n) for n in range(_WRITERS))]
        ended = asyncio.gather(*work, return_exceptions=True)
        if chance.random() > _AT_START_UP:  # wait until writing and indexing are both under way
            acked = len(ledger.acked)
            async with asyncio.timeout(120):
                while len(ledger.acked) == acked or await _is_loading(http):
                    await asyncio.sleep(0.02)
        await asyncio.sleep(chance.uniform(0, _LONGEST_SECONDS))
        daemon.process.kill()
        for error in await ended:
            if not isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError):
                raise error


def _is_one_edition(folder: Path, ledger: _Ledger) -> bool:
    chapters = select(folder, "SELECT content FROM books JOIN texts ON texts.id = text")
    lines = sorted(
        (int(edition), int(line))
        for edition, line in re.findall(r"edition(\d+)line(\d+)", "\n".join(c for (c,) in chapters))
    )
    if not lines:
        return not ledger.edition_acked
    edition = lines[0][0]
    return edition >= ledger.edition_acked and lines == [(edition, n) for n in range(_LINES)]


async def _resumes(daemon: Daemon) -> None:
    async with daemon.client() as http:
        with suppress(TimeoutError):
            async with asyncio.timeout(120):
                await http.indexed()


def crash(folder: Path, kills: int, seed: int = 0) -> dict[str, int]:
    """Counts of what happened. Each of FAULTS must be 0."""
    ledger, chance, counts = _Ledger(), random.Random(seed), Counter(dict.fromkeys(FAULTS, 0))
    lost, doubled, in_indexing = set(), set(), 0
    for _ in trange(kills, unit="kill", disable=None):
        with serving(folder) as daemon:
            asyncio.run(_until_killed(daemon, ledger, chance))
        texts = select(folder, "SELECT content FROM events JOIN texts ON texts.id = text")
        found = Counter(text for (text,) in texts)
        lost |= ledger.acked - found.keys()
        doubled |= {text for text, times in found.items() if times > 1}
        counts["Broken editions"] += not _is_one_edition(folder, ledger)
        counts["Failed integrity checks"] += select(folder, "PRAGMA integrity_check") != [("ok",)]
        in_indexing += bool(select(folder, "SELECT 1 FROM outbox LIMIT 1"))
    with serving(folder) as daemon:
        asyncio.run(_resumes(daemon))
    without_vectors = """SELECT text FROM events UNION SELECT text FROM books
        EXCEPT SELECT text FROM vectors WHERE length(data)"""
    return {
        "Kills": kills,
        "With indexing unfinished": in_indexing,
        "Acknowledged events": len(ledger.acked),
        "Editions sent": ledger.edition_sent,
        **counts,
        "Lost": len(lost),
        "Duplicated": len(doubled),
        "Left unindexed": len(select(folder, without_vectors)),
    }


def crashes(folder: Path, kills: int, seed: int) -> Table:
    counts = crash(folder, kills, seed)
    notes = [
        f"`serve` is killed outright while {_WRITERS} clients write, one replaces a document, and "
        "the model indexes. A write with no answer is sent again, with its id, after the restart.",
        "The file is checked after each kill. Indexing is checked after one more start.",
        "This tests the death of the process. It does not test a loss of power.",
    ]
    rows = [{"Measure": name, "Count": number} for name, number in counts.items()]
    return Table("crashes", "Crashes", rows, notes, failed=any(counts[name] for name in FAULTS))
