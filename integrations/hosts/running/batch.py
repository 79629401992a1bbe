"""On Windows, npm installs a command as a batch file, whose arguments cmd.exe would parse again.

There `&` starts another command and `%` expands a variable, and no quoting is safe from both. So we
start the program that the batch file would have started.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from library_of_context.model.errors import InputError

# How npm, pnpm and Yarn end the line that runs it: a path from the file's folder, then `%*`.
_TARGET = re.compile(r'"%~?dp0%?\\([^"%]+)"\s+%\*')
_SCRIPTS = (".js", ".cjs", ".mjs")
_SPECIAL_TO_CMD = re.compile(r'["%!^&|<>()\r\n]')


def _behind(batch_file: Path) -> list[str] | None:
    if not (found := _TARGET.search(batch_file.read_text(errors="replace"))):
        return None
    target = batch_file.parent.joinpath(*found[1].split("\\"))
    if target.suffix in _SCRIPTS:
        own = batch_file.with_name("node.exe")
        node = str(own) if own.exists() else shutil.which("node")
        return [node, str(target)] if node else None
    return [str(target)] if target.suffix == ".exe" else None


def command_for(executable: str, arguments: Sequence[str]) -> list[str]:
    """A command whose program gets the arguments as they are."""
    if Path(executable).suffix.lower() not in (".cmd", ".bat"):
        return [executable, *arguments]
    if program := _behind(Path(executable)):
        return [*program, *arguments]
    if any(map(_SPECIAL_TO_CMD.search, arguments)):
        raise InputError(
            f"{executable} is a batch file, and cmd.exe would change its arguments. Put the "
            "program itself first on the PATH, or install it with npm."
        )
    return [executable, *arguments]
