"""Change a user's notes. Any actor may: their version puts the changes in one order."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from library_of_context.actors.writer import Writes
from library_of_context.model.users import Note, key_for, with_note
from library_of_context.store.retrying import retrying
from library_of_context.store.store import Store
from library_of_context.store.writes import SetNotes

Notes = tuple[Note, ...]


class Notebook:
    def __init__(self, store: Store, writer: Writes, collection: str, user_id: str) -> None:
        self._store, self._writer, self._user = store, writer, (collection, user_id)

    def read(self) -> Notes:
        return self._store.notes(*self._user).notes

    def _change(self, change: Callable[[Notes], Notes]) -> int:
        """Returns the change in the number of notes."""

        def attempt() -> tuple[Notes, Notes]:
            version, old = self._store.notes(*self._user)
            if (new := change(old)) != old:
                self._writer.commit(SetNotes(*self._user, version, new))
            return old, new

        old, new = retrying(attempt)
        return len(new) - len(old)

    def remember(
        self, text: str, key: str | None, budget: int, count: Callable[[str], int]
    ) -> Note:
        note = Note(key or key_for(text), text, time.time())
        self._change(lambda notes: with_note(notes, note, budget, count))
        return note

    def hide(self, key: str) -> None:
        self._change(
            lambda notes: tuple(replace(n, hidden=True) if n.key == key else n for n in notes)
        )

    def unhide(self, key: str, budget: int, count: Callable[[str], int]) -> None:
        def shown(notes: Notes) -> Notes:
            found = next((note for note in notes if note.key == key), None)
            return with_note(notes, replace(found, hidden=False), budget, count) if found else notes

        self._change(shown)

    def has(self, key: str) -> bool:
        return any(note.key == key for note in self.read())

    def forget(self, key: str) -> bool:
        return self._change(lambda notes: tuple(note for note in notes if note.key != key)) < 0

    def restore(self, exported: Sequence[Note]) -> int:
        def merged(notes: Notes) -> Notes:
            taken = {note.key for note in notes}
            return (*notes, *{n.key: n for n in exported if n.key not in taken}.values())

        return self._change(merged)
