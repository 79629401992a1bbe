"""Send Claude Code's model calls to us. Its `--settings` outranks the shell and its own files."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from library_of_context.dialects.blocks import inner
from library_of_context.hosts.claude_code import HEADERS_VARIABLE
from library_of_context.hosts.profile import TOKEN_HEADER
from library_of_context.integrations.hosts.running.launch import (
    MCP_SERVER,
    Host,
    Launch,
    take_option,
    without_proxy_for_loopback,
)
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json, loads

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
# These decide who receives the user's key.
_ROUTING = {_BASE_URL, _CERTIFICATES, "HTTPS_PROXY", "HTTP_PROXY"}


def _read(path: Path) -> object:
    """Claude Code passes over a settings file that it cannot parse, and so do we."""
    with suppress(OSError, InputError):
        return loads(path.read_bytes())
    return None


def _variables(settings: object) -> dict[str, str]:
    given = inner(settings, "env")
    return {name: str(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _flag_settings(given: str) -> Json:
    settings = loads(given) if given.lstrip().startswith("{") else _read(Path(given))
    if not isinstance(settings, dict):
        raise InputError("`--settings` must be a JSON object, or name a file that holds one.")
    return settings


def _is_trusted(project: Path, state: object) -> bool:
    folders = (folder.as_posix() for folder in (project, *project.parents))
    return any(inner(state, "projects", folder, "hasTrustDialogAccepted") for folder in folders)


def _from_files(arguments: Sequence[str], config_folder: str | None) -> dict[str, str]:
    """The variables that the user's and the project's settings set."""
    home, project = Path(config_folder or Path.home() / ".claude"), Path.cwd()
    files = {
        "user": home / "settings.json",
        "project": project / ".claude" / "settings.json",
        "local": project / ".claude" / "settings.local.json",
    }
    chosen = take_option(arguments, "--setting-sources")[0]
    state = _read(Path(config_folder or Path.home()) / ".claude.json")
    # Like Claude Code, heed a project once the user has trusted it, or with `--print`.
    trusted = _is_trusted(project, state) or {"-p", "--print"} & set(arguments)
    found: dict[str, str] = {}
    for source, path in files.items():
        if chosen and source not in chosen[-1]:
            continue
        variables = _variables(_read(path))
        if path != files["user"] and not trusted and _ROUTING & set(map(str.upper, variables)):
            raise InputError(
                f"{path} changes where your key is sent, and you have not trusted this project. "
                "Start `claude` here once and answer its question."
            )
        found |= variables
    return found


class ClaudeCode(Host):
    program, package, provider = "claude", "@anthropic-ai/claude-code", "anthropic"
    certificates_variable = _CERTIFICATES

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        given, self._arguments = take_option(arguments, "--settings")  # only the last counts
        self._settings = _flag_settings(given[-1]) if given else {}
        self.environment = {
            **environment,
            **_from_files(arguments, environment.get("CLAUDE_CONFIG_DIR")),
            **_variables(self._settings),
        }
        for name in _CLOUDS:
            if self.environment.get(name, "").lower() not in ("", "0", "false"):
                raise InputError(
                    f"With {name}, Claude Code calls an API that the proxy does not serve. "
                    "Unset it, or use `setup claude-code` alone."
                )
        self.upstream = self.environment.get(_BASE_URL) or "https://api.anthropic.com"

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        headers = self.environment.get(HEADERS_VARIABLE, "").splitlines()
        others = [line for line in headers if not line.lower().startswith(TOKEN_HEADER.lower())]
        variables = {
            _BASE_URL: url,
            HEADERS_VARIABLE: "\n".join([*others, f"{TOKEN_HEADER}: {token}"]),
            "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",  # it then labels side calls and summaries
            **without_proxy_for_loopback(self.environment),
        }
        permissions = self._settings.get("permissions") or {}
        allowed = [*permissions.get("allow", ()), f"mcp__{MCP_SERVER}"]  # both tools only read
        server = {"type": "http", "url": f"{url}/mcp", "alwaysLoad": True}
        server_headers = {"headers": {"Authorization": f"Bearer {token}"}}
        files = {
            "settings": self._settings
            | {"env": _variables(self._settings) | variables}
            | {"permissions": permissions | {"allow": allowed}},
            "mcp-config": {"mcpServers": {MCP_SERVER: server | server_headers}},
        }
        flags = []
        for option, content in files.items():
            (path := private_folder / f"{option}.json").write_text(json.dumps(content))
            flags.append(
                f"--{option}={path}"
            )  # without `=`, the prompt would count as a second file
        return Launch([*flags, *self._arguments], variables)
