"""Send Gemini CLI's model calls to us. Its variables give the address and our token.

Only a settings file can add an MCP server. So for this run its home is a temporary folder of links
to the real one, in which the user's settings file alone is a copy, with our entries added.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from library_of_context.dialects.blocks import inner
from library_of_context.hosts.profile import TOKEN_HEADER
from library_of_context.integrations.hosts.project import root_of
from library_of_context.integrations.hosts.running.gemini_chats import GeminiChats
from library_of_context.integrations.hosts.running.launch import (
    DEFAULT_UPSTREAMS,
    MCP_SERVER,
    Launch,
    Launcher,
    without_proxy_for_loopback,
)
from library_of_context.integrations.hosts.setup import edits
from library_of_context.integrations.hosts.setup.jsonc import as_json
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_HEADERS = "GEMINI_CLI_CUSTOM_HEADERS"
_HOME = "GEMINI_CLI_HOME"
_FOLDER, _SETTINGS = ".gemini", "settings.json"
_SERVER, _LOGIN = ("mcpServers", MCP_SERVER), ("security", "auth", "selectedType")
_API_KEY = "gemini-api-key"
_OTHER_LOGINS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_ITS_RECORDS = ("tmp", "history")  # folders that it makes at its first start
_SETS_THE_URL = re.compile(rf"^\s*(?:export\s+)?{_BASE_URL}\s*=", re.MULTILINE)


def _settings(folder: Path) -> Json:
    path = folder / _FOLDER / _SETTINGS
    if not path.exists():
        return {}
    try:
        found = json.loads(as_json(path.read_text("utf-8-sig")).strip() or "{}")
    except ValueError as error:
        raise InputError(f"Cannot read {path} ({error}). Mend it.") from None
    return found if isinstance(found, dict) else {}


def _env_file(home: Path) -> Path | None:
    """The one that Gemini CLI would load."""
    folders = (Path.cwd(), *Path.cwd().parents, home)
    paths = (path for f in folders for path in (f / _FOLDER / ".env", f / ".env"))
    return next(filter(Path.is_file, paths), None)


def _link_entries(real: Path, copy: Path, but: str) -> None:
    copy.mkdir(parents=True)
    for entry in real.iterdir():
        if entry.name != but:
            (copy / entry.name).symlink_to(entry, entry.is_dir())


class Gemini(Launcher):
    name, program, package, provider = "gemini", "gemini", "@google/gemini-cli", "gemini"
    certificates_variables = ("NODE_EXTRA_CA_CERTS",)

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._arguments, self.environment = list(arguments), environment
        self._home = Path(environment.get(_HOME) or Path.home()).resolve()
        self._own = _settings(self._home)
        self._copy: Path | None = None
        self._written = b""
        login = inner(_settings(Path.cwd()), *_LOGIN) or inner(self._own, *_LOGIN)
        has_another = any(environment.get(name) == "true" for name in _OTHER_LOGINS)
        if login not in (_API_KEY, "gateway") and (login or has_another):
            raise InputError(
                "With a Google login or Vertex AI, Gemini CLI calls an API that the proxy does not "
                "serve. Choose an API key in its /auth, or use `import` alone."
            )
        self.upstream = environment.get(_BASE_URL) or DEFAULT_UPSTREAMS["gemini"]
        file = None if environment.get(_BASE_URL) else _env_file(self._home)
        if file and _SETS_THE_URL.search(file.read_text("utf-8", errors="replace")):
            raise InputError(f"{file} sets {_BASE_URL}. Export it in the shell too, for the proxy.")
        self._chats = GeminiChats(root_of(Path.cwd()))

    def session_of(self, messages: list[Json]) -> str | None:
        return self._chats.session_of(messages)

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        headers = filter(None, (self.environment.get(_HEADERS), f"{TOKEN_HEADER}: {token}"))
        variables = {_BASE_URL: url, _HEADERS: ", ".join(headers)}
        server = {"httpUrl": f"{url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
        with suppress(OSError):  # Windows may refuse links, and then there are no history tools
            self._copy = self._linked_home(private_folder / "home", server | {"trust": True})
            variables[_HOME] = str(self._copy)
        return Launch(self._arguments, variables | without_proxy_for_loopback(self.environment))

    def _linked_home(self, copy: Path, server: Json) -> Path:
        real = self._home / _FOLDER
        for name in _ITS_RECORDS:
            (real / name).mkdir(parents=True, exist_ok=True)
        _link_entries(self._home, copy, but=_FOLDER)
        _link_entries(real, copy / _FOLDER, but=_SETTINGS)
        text = (real / _SETTINGS).read_text("utf-8-sig") if (real / _SETTINGS).exists() else ""
        # With a base URL and no choice of login, it would choose one that it then refuses.
        text = edits.jsonc_entry(_LOGIN, inner(self._own, *_LOGIN) or _API_KEY)(text)
        text = edits.jsonc_entry(_SERVER, server)(text) if self.gets_tools else text
        self._written = text.encode()
        (copy / _FOLDER / _SETTINGS).write_bytes(self._written)
        return copy

    def finish(self) -> None:
        """What Gemini CLI has saved in the temporary home belongs in the real one."""
        if not self._copy:
            return
        for saved in (self._copy / _FOLDER).iterdir():
            target = self._home / _FOLDER / saved.name
            if saved.name == _SETTINGS:
                self._keep_settings(saved.read_bytes(), target)
            elif saved.is_symlink() or saved.suffix in (".tmp", ".lock"):
                continue
            elif saved.is_dir():
                shutil.copytree(saved, target, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(saved, target)

    def _keep_settings(self, saved: bytes, target: Path) -> None:
        if saved != self._written:
            without_ours = edits.jsonc_entry(_SERVER, inner(self._own, *_SERVER))
            edits.planned(target, lambda _: without_ours(saved.decode("utf-8-sig"))).apply()
