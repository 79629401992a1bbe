"""A person, across all their threads of one collection."""

import os
from pathlib import Path
from typing import Any, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.users import Note
from library_of_context.outputs import private_file

R = TypeVar("R")


class User:
    """From `LibraryOfContext.user`. Nothing is stored for it until something is written."""

    def __init__(self, runtime: Runtime, user_id: str, collection: str | None) -> None:
        self._runtime, self._user = runtime, {"user_id": user_id, "collection": collection}
        ops.parse(ops.ListNotes, self._user)

    def _call(self, kind: type[ops.UserOp[R]], **fields: Any) -> R:
        return self._runtime.call(ops.parse(kind, self._user | fields))

    def remember(
        self, text: str, *, key: str | None = None, protected_token_budget: int | None = None
    ) -> Note:
        """Keep a note in every prompt of this user. A key that is in use replaces that note.

        All of their notes must fit in the budget, which is a default governor's unless given.
        """
        return self._call(
            ops.Remember, text=text, key=key, protected_token_budget=protected_token_budget
        )

    def notes(self) -> list[Note]:
        return self._call(ops.ListNotes)

    def forget_note(self, key: str) -> bool:
        """Erase a note for good. False if there is none with that key."""
        return self._call(ops.ForgetNote, key=key)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write their threads, notes and books as a file that `import` restores."""
        with private_file(self._runtime.location, Path(path)) as file:
            file.write_bytes(self._call(ops.ExportUser).encode())

    def forget(self) -> int:
        """Erase their threads, their notes, and the books that their threads own or promoted.

        Returns the number of threads.
        """
        return self._call(ops.ForgetUser)
