"""A turn and a chat list for a user with many chats, among many other users."""

import uuid
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import median

from bench.filling import THREAD, database, settle
from bench.operations import perform
from bench.places import DATABASE
from bench.report import Row, Table
from bench.talk import Talk
from bench.turns import exchanges, timed
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext, ops

_USER = "the user"
_EVENTS_A_CHAT = 20
_OTHERS_EVENTS = 4  # each other user has one short chat
_BLOCK = _EVENTS_A_CHAT // 2  # turns in a chat, and then in the long thread


def add_chats(folder: Path, talk: Talk, cache: Path, owners: dict[str, str], events: int) -> None:
    turns = talk.history(len(owners) * events)
    with LibraryOfContext(folder / DATABASE, embedder=CachedModel(cache)) as library:
        for session_id, user_id in owners.items():
            entries = [{"message": turn.message} for turn in islice(turns, events)]
            perform(library, ops.Ingest, session_id=session_id, user_id=user_id, entries=entries)
        settle(library)


def _measure(folder: Path, talk: Talk, turns: int) -> Row:
    seconds: dict[str | None, list[float]] = {None: [], _USER: []}
    with LibraryOfContext(folder / DATABASE) as library:
        settle(library)
        names = (f"new-{uuid.uuid4().hex}" for _ in count())
        for _ in range(-(-turns // _BLOCK)):
            said = exchanges(talk, _BLOCK)
            for user_id, name in (None, THREAD), (_USER, next(names)):
                thread = library.open_context_governor(name, user_id=user_id)
                for asked, reply in said:
                    asked, reply = f"{asked} {name[:3]}", f"{reply} {name[:3]}"  # not cached
                    turn = timed(partial(thread.prepare, asked)) + timed(
                        partial(thread.commit, reply)
                    )
                    seconds[user_id].append(turn)
                settle(library)
        listing = [timed(partial(library.threads, user_id=_USER)) for _ in range(turns)]
    one, many = (1000 * median(seconds[user_id]) for user_id in (None, _USER))
    return {
        "One long thread, ms": one,
        "The user's new chats, ms": many,
        "Ratio": many / one,
        "A page of their chats, ms": 1000 * median(listing),
    }


def users(talk: Talk, cache: Path, chats: int, others: int, turns: int) -> Table:
    with database(cache, talk, events=chats * _EVENTS_A_CHAT) as folder:
        add_chats(folder, talk, cache, {f"chat-{n}": _USER for n in range(chats)}, _EVENTS_A_CHAT)
        rows = [{"Other users": 0, **_measure(folder, talk, turns)}]
        crowd = {f"other-{n}": f"user-{n}" for n in range(others)}
        add_chats(folder, talk, cache, crowd, _OTHERS_EVENTS)
        rows.append({"Other users": others, **_measure(folder, talk, turns)})
    notes = [
        f"The user has {chats} chats of {_EVENTS_A_CHAT} events, and the long thread as many "
        f"in all. Each figure is the median of {turns}; the user opens a new chat every {_BLOCK} "
        f"turns. Each other user has a chat of {_OTHERS_EVENTS} events.",
        talk.note,
    ]
    return Table("users", "A user with many chats", rows, notes)
