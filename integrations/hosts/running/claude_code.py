"""Send Claude Code's model calls to us. Its `--settings` outranks the shell and its own files."""

import json
import ssl
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from library_of_context.dialects.blocks import inner
from library_of_context.hosts.claude_code import HEADERS_VARIABLE
from library_of_context.hosts.profile import TOKEN_HEADER
from library_of_context.integrations.hosts.running.launch import (
    DEFAULT_UPSTREAMS,
    MCP_SERVER,
    Launch,
    Launcher,
    take_option,
    without_proxy_for_loopback,
)
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json, loads
from library_of_context.protocols.proxy.relay import default_tls, upstream_url

_BASE_URL = "ANTHROPIC_BASE_URL"
_PROVIDER = DEFAULT_UPSTREAMS["anthropic"]
_CLOUDS = tuple(
    f"CLAUDE_CODE_USE_{name}"
    for name in (
        "BEDROCK",
        "MANTLE",
        "VERTEX",
        "FOUNDRY",
        "ANTHROPIC_AWS",
        "ANTHROPIC_GOOGLE_CLOUD",
    )
)
_CLIENT_CERTIFICATE = "CLAUDE_CODE_CLIENT_CERT"
MANAGED_FOLDER = Path(
    {
        "darwin": "/Library/Application Support/ClaudeCode",
        "win32": r"C:\Program Files\ClaudeCode",
    }.get(sys.platform, "/etc/claude-code")
)
# Claude Code turns these off for any base URL but Anthropic's. Our proxy passes them on whole.
ON_WITH_ANTHROPIC = {
    "ENABLE_TOOL_SEARCH": "true",
    "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1",
}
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


def _home(config_folder: str | None) -> Path:
    return Path(config_folder or Path.home() / ".claude")


def _from_managed_files() -> dict[str, str]:
    """The variables that an administrator has set. They outrank ours."""
    parts = sorted((MANAGED_FOLDER / "managed-settings.d").glob("*.json"))
    found: dict[str, str] = {}
    for path in MANAGED_FOLDER / "managed-settings.json", *parts:
        found |= _variables(_read(path))
        if name := next((name for name in (_BASE_URL, HEADERS_VARIABLE) if name in found), None):
            raise InputError(
                f"{path} sets {name}, so Claude Code cannot be sent through the proxy. "
                "Use `setup claude-code` alone."
            )
    return found


def _from_files(arguments: Sequence[str], config_folder: str | None) -> dict[str, str]:
    """The variables that the user's and the project's settings set."""
    home, project = _home(config_folder), Path.cwd()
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


class ClaudeCode(Launcher):
    name = "claude-code"
    program, package, provider = "claude", "@anthropic-ai/claude-code", "anthropic"
    certificates_variables = (_CERTIFICATES,)

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        given, self._arguments = take_option(arguments, "--settings")  # only the last counts
        self._settings = _flag_settings(given[-1]) if given else {}
        config_folder = environment.get("CLAUDE_CONFIG_DIR")
        self.environment = {
            **environment,
            **_from_files(arguments, config_folder),
            **_variables(self._settings),
            **_from_managed_files(),
        }
        for name in _CLOUDS:
            if self.environment.get(name, "").lower() not in ("", "0", "false"):
                raise InputError(
                    f"With {name}, Claude Code calls an API that the proxy does not serve. "
                    "Unset it, or use `setup claude-code` alone."
                )
        self.upstream = self.environment.get(_BASE_URL) or _PROVIDER
        self._is_direct = upstream_url(self.upstream).host == upstream_url(_PROVIDER).host
        if self._is_direct and _read(policy := _home(config_folder) / "remote-settings.json"):
            raise InputError(
                f"Your organisation manages Claude Code's settings from its server ({policy}). "
                "Behind any proxy, Claude Code would not apply them. Use `setup claude-code` alone."
            )

    def authorities(self) -> ssl.SSLContext:
        listed = self.environment.get("CLAUDE_CODE_CERT_STORE", "").lower()
        system, bundled = "system" in listed, "bundled" in listed
        return default_tls(system=system, bundled=bundled) if system or bundled else default_tls()

    def tls(self) -> ssl.SSLContext:
        context, variable = super().tls(), self.environment.get
        if certificate := variable(_CLIENT_CERTIFICATE):
            key = variable("CLAUDE_CODE_CLIENT_KEY") or None
            try:  # with no passphrase at all, OpenSSL would ask for one on the terminal
                context.load_cert_chain(
                    certificate, key, variable("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "")
                )
            except OSError:
                raise InputError(
                    f"{_CLIENT_CERTIFICATE} and CLAUDE_CODE_CLIENT_KEY must name a PEM certificate "
                    "and its key. If the key is encrypted, set CLAUDE_CODE_CLIENT_KEY_PASSPHRASE."
                ) from None
        return context

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        headers = self.environment.get(HEADERS_VARIABLE, "").splitlines()
        others = [line for line in headers if not line.lower().startswith(TOKEN_HEADER.lower())]
        variables = {
            _BASE_URL: url,
            HEADERS_VARIABLE: "\n".join([*others, f"{TOKEN_HEADER}: {token}"]),
            "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",  # it then labels side calls and summaries
            **without_proxy_for_loopback(self.environment),
        }
        if self._is_direct:  # behind a gateway they were off, and might not work
            variables |= {n: v for n, v in ON_WITH_ANTHROPIC.items() if not self.environment.get(n)}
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
        if not self.gets_tools:
            del files["mcp-config"]
        flags = []
        for option, content in files.items():
            (path := private_folder / f"{option}.json").write_text(json.dumps(content))
            # Without `=`, the prompt would count as a second file.
            flags.append(f"--{option}={path}")
        return Launch([*flags, *self._arguments], variables)
