"""Send Codex's model calls to us, with `-c` overrides of its configuration."""

import json
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from library_of_context.core.dialects.base import inner
from library_of_context.core.errors import InputError
from library_of_context.core.plain import Json
from library_of_context.integrations.running.launch import (
    MCP_SERVER,
    Host,
    Launch,
    split_options,
    take_option,
    without_proxy_for_loopback,
)
from library_of_context.protocols.identity import TOKEN_HEADER, TOKEN_VARIABLE

_BUILT_IN = "openai"  # it cannot be given a header, so a provider of ours stands in for it
_OURS = "library-of-context"
_LOGIN_SECONDS = 30


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _file(path: Path) -> Json:
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"Cannot read {path} ({error}). Mend it.") from None


def _override(text: str) -> Any:
    """As in Codex, a value that is not TOML is taken as text."""
    key, _, given = text.partition("=")
    try:
        value = tomllib.loads(f"value = {given}")["value"]
    except ValueError:
        value = given.strip()
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return value


def _configuration(arguments: Sequence[str], home: Path) -> Json:
    """Codex takes no provider from a project's own file, so that one is not read."""
    profiles = take_option(arguments, "-p", "--profile")[0]
    names = ["config.toml", *(f"{profile}.config.toml" for profile in profiles)]
    files = [Path("/etc/codex/config.toml"), *(home / name for name in names)]
    overrides = take_option(arguments, "-c", "--config")[0]
    merged: Json = reduce(_merged, [*map(_file, files), *map(_override, overrides)])
    return merged


def _login(executable: str) -> str | None:
    """How the user is logged in. Only Codex can tell, as it may keep that in a keyring."""
    done = subprocess.run(
        [executable, "login", "status"], input=b"", capture_output=True, timeout=_LOGIN_SECONDS
    )
    return None if done.returncode else (done.stdout + done.stderr).decode(errors="replace")


class Codex(Host):
    program, package, provider = "codex", "@openai/codex", "openai"
    certificates_variable = "CODEX_CA_CERTIFICATE"

    def __init__(
        self, executable: str, arguments: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self._arguments, self.environment = arguments, environment
        home = Path(environment.get("CODEX_HOME") or Path.home() / ".codex")
        config = _configuration(arguments, home)
        self._name = "oss" if "--oss" in arguments else config.get("model_provider", _BUILT_IN)
        self._provider: Json = {}  # what we set, besides the way to us
        if self._name == _BUILT_IN:
            self._stand_in_for_the_built_in(config, _login(executable))
        elif isinstance(url := inner(config, "model_providers", self._name, "base_url"), str):
            self.upstream = url
        else:
            raise InputError(
                f"Codex's provider {self._name!r} has no `base_url` in {home / 'config.toml'}. "
                "Define a provider with one under [model_providers], and choose that."
            )

    def _stand_in_for_the_built_in(self, config: Json, login: str | None) -> None:
        keys = ["CODEX_API_KEY", *([] if login else ["OPENAI_API_KEY"])]
        key = next(filter(self.environment.get, keys), None)
        if not (key or login):
            raise InputError("Codex is not logged in. Run `codex login`, or set OPENAI_API_KEY.")
        self._name = _OURS
        self._provider = {
            "name": "Library of Context",
            "wire_api": "responses",
            "env_http_headers.OpenAI-Organization": "OPENAI_ORGANIZATION",
            "env_http_headers.OpenAI-Project": "OPENAI_PROJECT",
            **({"env_key": key} if key else {"requires_openai_auth": True}),
        }
        by_subscription = not key and "ChatGPT" in (login or "")
        self.upstream = (
            config.get("openai_base_url")
            or self.environment.get("OPENAI_BASE_URL")
            or ("https://chatgpt.com/backend-api/codex" if by_subscription else None)
            or "https://api.openai.com/v1"
        )

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        provider = self._provider | {
            "base_url": f"{url}/v1",
            "supports_websockets": False,
            f"env_http_headers.{TOKEN_HEADER}": TOKEN_VARIABLE,
        }
        server = {
            "url": f"{url}/mcp",
            "bearer_token_env_var": TOKEN_VARIABLE,
            "omit_tools_from": ["deferred", "code_mode"],  # so that each request lists the tools
        }
        settings = {
            "model_provider": self._name,
            **{f"model_providers.{self._name}.{key}": value for key, value in provider.items()},
            **{f"mcp_servers.{MCP_SERVER}.{key}": value for key, value in server.items()},
        }
        ours = [word for key, v in settings.items() for word in ("-c", f"{key}={json.dumps(v)}")]
        options, rest = split_options(self._arguments)
        variables = {TOKEN_VARIABLE: token, **without_proxy_for_loopback(self.environment)}
        return Launch([*options, *ours, *rest], variables)  # of two overrides, the later wins
