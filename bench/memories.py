"""A page of a user's memories and a new chat's first prompt, as the user's chats grow."""

from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from bench.filling import settle
from bench.operations import perform
from bench.places import DATABASE
from bench.report import Table
from bench.talk import Talk
from bench.turns import exchanges, timed
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext, ops

_USER = "the user"
_EVENTS_A_CHAT = 10


def _add_chats(folder: Path, talk: Talk, cache: Path, chats: int) -> None:
    turns = talk.history(chats * _EVENTS_A_CHAT)
    with LibraryOfContext(folder / DATABASE, embedder=CachedModel(cache)) as library:
        for number in range(chats):
            entries = [{"message": turn.message} for turn in islice(turns, _EVENTS_A_CHAT)]
            perform(
                library, ops.Ingest, session_id=f"chat-{number}", user_id=_USER, entries=entries
            )
        settle(library)


def _first_prompt(library: LibraryOfContext, number: int, message: str) -> None:
    library.open_context_governor(f"new-{number}", user_id=_USER).prepare(message)


def memories(folder: Path, talk: Talk, cache: Path, sizes: list[int], turns: int) -> Table:
    for chats in sizes:
        _add_chats(folder / str(chats), talk, cache, chats)
    columns = "A page of memories, ms", "A new chat's first prompt, ms"
    seconds: dict[int, list[tuple[float, float]]] = {chats: [] for chats in sizes}
    with ExitStack() as stack:
        opened = {
            n: stack.enter_context(LibraryOfContext(folder / str(n) / DATABASE)) for n in sizes
        }
        for number, (asked, _) in enumerate(exchanges(talk, turns)):
            for chats, library in opened.items():
                settle(library)
                page = timed(library.user(_USER).memories)
                first = timed(partial(_first_prompt, library, number, f"{asked} {chats}"))
                seconds[chats].append((page, first))
    rows = []
    for chats, pairs in seconds.items():
        medians = (1000 * median(column) for column in zip(*pairs, strict=True))
        cold = {"The first since opening, ms": 1000 * pairs[0][1]}
        rows.append({"Chats": chats, **dict(zip(columns, medians, strict=True)), **cold})
    notes = [
        f"Each chat has {_EVENTS_A_CHAT} events. Each figure is the median of {turns}, with the "
        "sizes taking turns.",
        talk.note,
    ]
    return Table("memories", "A user's memory as their chats grow", rows, notes)
