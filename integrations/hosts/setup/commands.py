"""The command lines that a host runs, and the check that they work."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from library_of_context import __version__
from library_of_context.integrations.hosts.project import is_a_projects_own
from library_of_context.model.errors import InputError, LibraryError
from library_of_context.protocols.config import Config

_CHECK_SECONDS = 60  # a first start may have to compile every module on a slow disk


def command(config: Config, module: str = "library_of_context") -> list[str]:
    """`-P` keeps the project's own files, such as a json.py, from standing in for modules."""
    words = [sys.executable, "-P", "-m", module, "--db", str(config.database)]
    defaults = Config(config.database)
    for name in "namespace", "embedder":
        if getattr(config, name) != getattr(defaults, name):
            words += [f"--{name}", getattr(config, name)]
    return words


def naming(config: Config, project: Path) -> list[str]:
    """The flag that tells a project from others in its database."""
    return [] if is_a_projects_own(config.database) else ["--project", str(project)]


def server_command(config: Config, project: Path) -> list[str]:
    server = command(config, "library_of_context.mcp_server")
    return [*server, "--cooperative", *naming(config, project)]


def shell_line(words: Sequence[str], *, windows: bool = os.name == "nt") -> str:
    """On Windows the host may use cmd or PowerShell, so the line means the same to both."""
    if not windows:
        return shlex.join(words)
    if unsafe := next((word for word in words if re.search('["%$`^]', word)), None):
        raise InputError(f'A Windows shell would change {unsafe}. Use a name with none of "%$`^.')
    quoted = [word if re.fullmatch(r"[\w:\\/.-]+", word) else f'"{word}"' for word in words]
    # To PowerShell, a line that starts with a quote is a string and not a command.
    return " ".join(quoted if quoted[0] == words[0] else ["cmd /d /c call", *quoted])


def powershell_word(word: str) -> str:
    return word if re.fullmatch(r"[\w:\\/-]+", word) else "'" + word.replace("'", "''") + "'"


def handshake(words: Sequence[str], folder: Path) -> list[str]:
    """Start the MCP server as its host will, and return the names of its tools."""
    client = {"name": "setup", "version": __version__}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    pipe = subprocess.PIPE
    with subprocess.Popen(words, cwd=folder, stdin=pipe, stdout=pipe) as server:

        def send(method: str, **message: Any) -> Any:
            assert server.stdin and server.stdout
            line = json.dumps({"jsonrpc": "2.0", "method": method, **message})
            os.write(server.stdin.fileno(), f"{line}\n".encode())
            return json.loads(server.stdout.readline())["result"] if "id" in message else None

        (watchdog := threading.Timer(_CHECK_SECONDS, server.kill)).start()
        try:
            with suppress(OSError, ValueError, KeyError):
                send("initialize", id=1, params=hello)
                send("notifications/initialized")
                tools = send("tools/list", id=2)["tools"]
                stats = send("tools/call", id=3, params={"name": "library_stats", "arguments": {}})
                if not stats["isError"]:
                    return [tool["name"] for tool in tools]
                raise LibraryError(f"The MCP server cannot work: {stats['content'][0]['text']}")
        finally:
            server.communicate()
            watchdog.cancel()
    raise LibraryError(f"The MCP server did not answer. To see why, run: {shell_line(words)}")
