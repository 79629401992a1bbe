"""A project's sessions remember each other, because all of them are threads of one user.

That user stands for whoever is at the keyboard, and differs from an application's user in two ways.
A call need not name it. A call that does name it only offers it, to a thread that has no user yet.
"""

from typing import NamedTuple

from msgspec import Struct

from library_of_context.model.project_user import PROJECT_USER as PROJECT_USER


def is_project(user_id: str | None) -> bool:
    return user_id is not None and user_id.startswith(PROJECT_USER)


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a session was held. What is not known is left empty."""

    host: str = ""
    branch: str = ""  # of the repository, when the session was last active
    is_subagent: bool = False  # then an agent wrote the messages that have the user's role
    parent: str = ""  # the session that started this subagent

    def over(self, earlier: "Origin") -> "Origin":
        """What this one knows, and the rest from `earlier`."""
        names = self.__struct_fields__
        return Origin(*(getattr(self, name) or getattr(earlier, name) for name in names))


class EarlierSession(NamedTuple):
    """A session as it stood when a later one began, so that the later one's brief stays put."""

    session_id: str
    length: int
    branch: str
