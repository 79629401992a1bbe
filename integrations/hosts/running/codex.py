"""Send Codex's model calls to us, with `-c` overrides of its configuration.

A session can be resumed only under the provider that began it, so the user's provider keeps its
name and only gets another base URL. The built-in one cannot be given a header for our token. It
does fill `OpenAI-Project` from a variable, and so the token travels there.
"""

import json
import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from aiohttp import web

from library_of_context.dialects.blocks import inner
from library_of_context.hosts.codex import TOKEN_VARIABLE
from library_of_context.hosts.profile import TOKEN_HEADER
from library_of_context.integrations.hosts.running.launch import (
    DEFAULT_UPSTREAMS,
    MCP_SERVER,
    Launch,
    Launcher,
    merged,
    split_options,
    take_option,
    without_proxy_for_loopback,
)
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

_BUILT_IN = "openai"
_PROJECT_VARIABLE, _PROJECT_HEADER = "OPENAI_PROJECT", "OpenAI-Project"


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
    config: Json = reduce(merged, [*map(_file, files), *map(_override, overrides)])
    return config


class Codex(Launcher):
    name = "codex"
    program, package, provider = "codex", "@openai/codex", "openai"
    certificates_variables = ("CODEX_CA_CERTIFICATE", "SSL_CERT_FILE")

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._arguments, self.environment = arguments, environment
        home = Path(environment.get("CODEX_HOME") or Path.home() / ".codex")
        config = _configuration(arguments, home)
        self._name = "oss" if "--oss" in arguments else config.get("model_provider", _BUILT_IN)
        if self._name == _BUILT_IN:
            own = config.get("openai_base_url") or environment.get("OPENAI_BASE_URL")
            self.upstream = own or DEFAULT_UPSTREAMS["openai"]
            self.chatgpt_upstream = None if own else "https://chatgpt.com/backend-api/codex"
        elif isinstance(url := inner(config, "model_providers", self._name, "base_url"), str):
            self.upstream = url
        else:
            raise InputError(
                f"Codex's provider {self._name!r} has no `base_url` in {home / 'config.toml'}. "
                "Define a provider with one under [model_providers], and choose that."
            )

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        variables = {TOKEN_VARIABLE: token, **without_proxy_for_loopback(self.environment)}
        server = f"mcp_servers.{MCP_SERVER}"
        settings = {
            f"{server}.url": f"{url}/mcp",
            f"{server}.bearer_token_env_var": TOKEN_VARIABLE,
            f"{server}.required": True,  # else the first turn does not wait for it
            f"{server}.omit_tools_from": ["deferred", "code_mode"],  # so that requests list them
        }
        if not self.gets_tools:
            settings.clear()
        if self._name == _BUILT_IN:
            variables[_PROJECT_VARIABLE] = token
            settings["openai_base_url"] = f"{url}/v1"
            own = self.environment.get(_PROJECT_VARIABLE, "")  # which the agent's commands keep
            settings[f"shell_environment_policy.set.{_PROJECT_VARIABLE}"] = own
        else:
            provider = f"model_providers.{self._name}"
            settings[f"{provider}.base_url"] = f"{url}/v1"
            settings[f"{provider}.env_http_headers.{TOKEN_HEADER}"] = TOKEN_VARIABLE
        ours = [word for key, v in settings.items() for word in ("-c", f"{key}={json.dumps(v)}")]
        options, rest = split_options(self._arguments)
        return Launch([*options, *ours, *rest], variables)  # of two overrides, the later wins

    def mended(self, request: web.Request) -> web.Request:
        if self._name != _BUILT_IN or _PROJECT_HEADER not in request.headers:
            return request
        headers = request.headers.copy()
        headers[TOKEN_HEADER] = headers.pop(_PROJECT_HEADER)
        if own := self.environment.get(_PROJECT_VARIABLE):
            headers[_PROJECT_HEADER] = own
        return request.clone(headers=headers)
