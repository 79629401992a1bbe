"""The work of the crash tests, and the check of a database against what was acknowledged."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from library_of_context import LibraryOfContext
from library_of_context.store.archive import BookLine, EventLine
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store

FAULTS = (
    *("Lost", "Doubled", "Out of order", "Erased text back", "Broken editions"),
    *("Failed checks", "Left unindexed"),
)
_ROUND = 10  # writes: an edition, an erasure of the write before it, and events
_EDITION, _ERASURE = 0, 5
_LINES = 40


class Hashed:
    """An embedder that needs no time to load."""

    dimensions = 32

    def embed(self, texts: list[str]) -> list[list[int]]:
        return [
            [zlib.crc32(t.encode()) >> bit & 1 for bit in range(self.dimensions)] for t in texts
        ]


def work(library: LibraryOfContext, worker: int, first: int) -> Iterator[int]:
    """Yields the number of each write when it has been acknowledged. Any can be repeated."""
    for number in count(first):
        thread = library.open_context_governor(f"thread-{number // _ROUND % 2}", token_budget=500)
        name = f"{worker}-{number}"
        if number % _ROUND == _EDITION:
            text = "\n".join(f"edition{number}line{n} of the manual." for n in range(_LINES))
            sizes = {"chapter_tokens": 64, "overlap_tokens": 0}
            library.shelve_document(text, source=str(worker), replace_edition=True, **sizes)
        elif number % _ROUND == _ERASURE:
            thread.forget(f"{worker}-{number - 1}")
        else:
            (thread.commit if number % 2 else thread.prepare)(name, event_id=name)
        yield number


class Ledger:
    def __init__(self, next_of: dict[int, int] | None = None) -> None:
        self.next_of = Counter(next_of)  # for each worker, its first write with no answer

    def acknowledge(self, worker: int, number: int) -> None:
        self.next_of[worker] = number + 1

    def faults(self, database: Path | str) -> Counter[str]:
        with closing(open_store(location(database))) as store:
            lines, problems = list(store.export(None, None)), store.problems()
        events = [line for line in lines if isinstance(line, EventLine)]
        stored = {line.event.event_id: line.event for line in events}
        found = Counter({"Failed checks": len(problems), "Doubled": len(events) - len(stored)})
        latest: dict[tuple[str, int], int] = {}
        for line in events:
            worker, number = map(int, line.event.event_id.split("-"))
            found["Out of order"] += number <= latest.get((line.session_id, worker), -1)
            latest[line.session_id, worker] = number
        for worker, end in self.next_of.items():
            for number in range(end):
                event = stored.get(name := f"{worker}-{number}")
                if number % _ROUND == _ERASURE:
                    erased = stored.get(f"{worker}-{number - 1}")
                    found["Erased text back"] += bool(erased and not erased.forgotten)
                elif number % _ROUND != _EDITION:
                    may_be_erased = number % _ROUND == _ERASURE - 1
                    found["Lost"] += not event or not (event.content == name or may_be_erased)
            chapters = [x.book for x in lines if isinstance(x, BookLine)]
            text = "\n".join(book.text for book in chapters if book.source == str(worker))
            found["Broken editions"] += end > 0 and not _is_edition(
                text, (end - 1) // _ROUND * _ROUND
            )
        return found


def _is_edition(text: str, at_least: int) -> bool:
    lines = sorted(tuple(map(int, pair)) for pair in re.findall(r"edition(\d+)line(\d+)", text))
    edition = lines[0][0] if lines else -1
    return edition >= at_least and lines == [(edition, n) for n in range(_LINES)]
