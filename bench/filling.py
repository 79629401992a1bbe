"""Large databases, made quickly and kept for the next run."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path

import library_of_context
from bench.operations import perform
from bench.places import DATABASE, filled
from bench.talk import Talk
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext, ops
from library_of_context.embedding.embedders import DEFAULT
from library_of_context.recall import index

THREAD = "chat"
_BATCH = 2000


def settle(library: LibraryOfContext) -> None:
    """Wait until the model has loaded and everything is indexed."""
    if not perform(library, ops.Settle, timeout_seconds=3600):
        raise RuntimeError("Indexing did not finish.")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def database(
    cache: Path,
    talk: Talk,
    *,
    events: int,
    books: int = 0,
    others: int = 0,
    each: int = 0,
    model: str = DEFAULT,
) -> AbstractContextManager[Path]:
    """A folder with an indexed database, whose thread THREAD has that many events.

    There are `others` more threads, of `each` events.
    """

    def fill(folder: Path) -> None:
        with LibraryOfContext(folder / DATABASE, embedder=CachedModel(cache, model)) as library:
            threads = {f"other-{n}": each for n in range(others)} | {THREAD: events}
            turns = talk.history(sum(threads.values()))
            for name, length in threads.items():
                entries = ({"message": turn.message} for turn in islice(turns, length))
                while batch := list(islice(entries, _BATCH)):
                    perform(library, ops.Ingest, session_id=name, entries=batch)
            with ThreadPoolExecutor(8) as writers:
                for _ in writers.map(
                    lambda n, turn: bool(library.shelve(turn.text, book_id=f"book-{n}")),
                    range(books),
                    talk.history(books),
                ):
                    pass
            settle(library)

    # What decides the file's contents.
    package = Path(library_of_context.__file__).parent
    deciding = [*package.glob("store/**/*.sql"), *package.glob("store/rows.py")]
    schema = sorted(file.read_bytes() for file in deciding), index.VERSION
    return filled(
        cache / f"{model}-{events}-{books}-{others}x{each}-{digest(schema, talk.pool)}", fill
    )
