"""Which project a folder is in, where its database lies, and the user that its sessions have.

A hook loads this, so it imports little and starts no other program.
"""

import os
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from library_of_context.model.project_user import PROJECT_USER
from library_of_context.store.locations import Location

FOLDER = ".library-of-context"
PRIVATE_VARIABLE = "LIBRARY_OF_CONTEXT_PRIVATE"
_NAME_CHARS = 200  # of a path, as an id holds 512 at most
_NO_BRANCH = ".invalid"  # what HEAD says where git keeps its references in a table


def _repository(folder: Path) -> Path | None:
    return next((f for f in (folder, *folder.parents) if os.path.lexists(f / ".git")), None)


def repository_of(folder: Path) -> Path | None:
    """Its top. A repository in the home folder does not count: people keep settings in those."""
    return None if (top := _repository(folder)) == Path.home().resolve() else top


def root_of(folder: Path) -> Path:
    """The nearest folder of its repository that has a database, or else the repository's top.

    Outside a repository, each folder is a project.
    """
    if (top := repository_of(folder := folder.resolve())) is None:
        return folder
    inside = (each for each in (folder, *folder.parents) if each.is_relative_to(top))
    return next((each for each in inside if (each / FOLDER).is_dir()), top)


def project_database(root: Path) -> Path:
    return root / FOLDER / "library.sqlite"


def is_a_projects_own(database: Location) -> bool:
    return isinstance(database, Path) and database.parent.name == FOLDER


def project_user(database: Location, folder: Path) -> str:
    """A project's own database may move with it. In any other, its path tells it from the rest."""
    if is_a_projects_own(database):
        return PROJECT_USER
    path = os.fsencode(root_of(folder))
    name = "".join(filter(str.isprintable, path.decode(errors="replace")))[-_NAME_CHARS:]
    return f"{PROJECT_USER}:{name}:{crc32(path):08x}"


def branch_at(folder: Path) -> str:
    """Empty if no branch is checked out there."""
    with suppress(OSError, ValueError):
        if top := _repository(folder):
            git = top / ".git"
            if git.is_file():  # in a worktree or a submodule
                git = top / git.read_text("utf-8").removeprefix("gitdir:").strip()
            head = (git / "HEAD").read_text("utf-8").strip()
            branch = head.partition("ref: refs/heads/")[2]
            return "" if branch == _NO_BRANCH else branch
    return ""
