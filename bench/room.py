"""The size of a database against the chat that it holds."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.datasets import Turn, chats
from bench.filling import THREAD, settle
from bench.places import DATABASE, scratch
from bench.report import Row, Table
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext


def _bytes(turns: Sequence[Turn], cache: Path) -> int:
    with scratch(fast=True) as folder:
        with LibraryOfContext(folder / DATABASE, embedder=CachedModel(cache)) as library:
            thread = library.open_context_governor(THREAD)
            for turn in (turn for turn in turns if turn.text.strip()):
                (thread.prepare if turn.role == "user" else thread.commit)(turn.text)
            settle(library)
        return sum(file.stat().st_size for file in folder.iterdir())


def _threads(paths: Sequence[Path], messages: int) -> Iterator[tuple[str, list[Turn]]]:
    for path in paths:
        found = chats([path])
        yield f"{found[0].dataset}, one chat", found[0].turns
        if len(found) > 1 and messages > len(found[0].turns):
            joined = [turn for chat in found for turn in chat.turns]
            yield f"{found[0].dataset}, chats end to end", joined[:messages]


def room(paths: Sequence[Path], messages: int, cache: Path) -> Table:
    rows = list[Row]()
    for name, turns in _threads(paths, messages):
        text = sum(len(turn.text.encode()) for turn in turns)
        about = {"Chat": name, "Messages": len(turns), "Bytes a message": text // len(turns)}
        rows.append(about | {"Bytes for a byte": _bytes(turns, cache) / text})
    notes = [
        "Each chat is one thread, held with `prepare` and `commit` at the default settings. The "
        "size is that of the closed files, with vectors, segments and the records of requests."
    ]
    return Table("room", "Database bytes for a byte of chat", rows, notes)
