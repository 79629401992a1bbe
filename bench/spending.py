"""Where the processor's time goes in a turn, by the thread that spends it."""

import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from bench.filling import THREAD, database, settle
from bench.places import DATABASE
from bench.report import Table
from bench.talk import Talk
from bench.turns import exchanges, timed
from library_of_context import LibraryOfContext
from library_of_context.embedding.embedders import DEFAULT, named
from library_of_context.recall.passages import gist, to_embed

_WARM_UP = 25  # turns
_PARTS = {
    "Session": "The session: layout, ranking and the account",
    "EmbedWorker": "Embedding the user's message",
    "LowPriorityEmbedWorker": "Embedding the reply and the user's statements",
    "Writer": "The writer",
}
_OTHERS = "The caller, the pool and the indexer"


def _seconds_by_part() -> Counter[str]:
    names = {t.native_id: t.name.removeprefix("library-of-context-") for t in threading.enumerate()}
    spent = Counter[str]()
    for thread in psutil.Process().threads():
        spent[_PARTS.get(names.get(thread.id, ""), _OTHERS)] += (
            thread.user_time + thread.system_time
        )
    return spent


def spending(talk: Talk, cache: Path, events: int, turns: int) -> Table:
    said = exchanges(talk, turns)
    with (
        database(cache, talk, events=events) as folder,
        LibraryOfContext(folder / DATABASE) as library,
    ):
        thread = library.open_context_governor(THREAD)
        for some in exchanges(talk, _WARM_UP), said:
            settle(library)
            before, started = _seconds_by_part(), time.perf_counter()
            for asked, reply in some:
                thread.prepare(asked)
                thread.commit(reply)
        settle(library)
        clock, spent = time.perf_counter() - started, _seconds_by_part() - before
    texts = {text for asked, reply in said for text in (*to_embed(asked, "user"), gist(reply))}
    embed = named(DEFAULT).load()
    seconds = dict(spent.most_common()) | {
        "All of these": spent.total(),
        "The turn, by the clock": clock,
        "The same embeddings, with nothing else running": timed(lambda: embed(list(texts))),
    }
    rows = [{"Part": name, "ms a turn": 1000 * value / turns} for name, value in seconds.items()]
    notes = [
        f"CPU time in {turns} turns on a thread of {events:,} events, with indexing.",
        talk.note,
    ]
    return Table("spending", "Where a turn's time goes", rows, notes)
