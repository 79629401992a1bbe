"""Send OpenCode's model calls to us, with configuration in a variable, which outranks its files.

It may use several providers in one session, so each gets a mount of its own. OpenCode itself says
which it has and where they are, as it merges many files and a catalogue.
"""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from library_of_context.dialects.blocks import inner
from library_of_context.integrations.hosts.running.batch import command_for
from library_of_context.integrations.hosts.running.launch import (
    DEFAULT_UPSTREAMS,
    MCP_SERVER,
    Launch,
    Launcher,
    merged,
    mount_url,
    without_proxy_for_loopback,
)
from library_of_context.integrations.hosts.setup.jsonc import as_json
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json
from library_of_context.protocols.proxy.relay import upstream_url

_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_ANSWER_SECONDS = 120  # its first start may install plugins
# A JSON object as OpenCode prints it, among other text.
_OBJECT = re.compile(r"^\{$.*?^\}$", re.MULTILINE | re.DOTALL)
# The packages whose requests the proxy can read, and where each sends them unless it is told.
_PACKAGES = {
    "@ai-sdk/anthropic": f"{DEFAULT_UPSTREAMS['anthropic']}/v1",
    "@ai-sdk/openai": DEFAULT_UPSTREAMS["openai"],
    "@ai-sdk/google": f"{DEFAULT_UPSTREAMS['gemini']}/v1beta",
    "@ai-sdk/openai-compatible": "",
    "@openrouter/ai-sdk-provider": "",
}
_URL_VARIABLES = {"@ai-sdk/anthropic": "ANTHROPIC_BASE_URL", "@ai-sdk/openai": "OPENAI_BASE_URL"}


def _version(url: str) -> str:
    """The step that follows a mount's address."""
    return "/v1beta" if url.endswith("/v1beta") else "/v1"


class OpenCode(Launcher):
    name, program, package = "opencode", "opencode", "opencode-ai"
    certificates_variables = ("NODE_EXTRA_CA_CERTS",)

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._arguments, self.environment = list(arguments), environment
        # One after the other, as its first start sets up a database.
        configs, models = self._printed("debug", "config"), self._printed("models", "--verbose")
        found: dict[str, set[str]] = {}
        for model in models:
            provider = str(model.get("providerID"))
            own = inner(configs[0] if configs else {}, "provider", provider, "options", "baseURL")
            found.setdefault(provider, set()).add(self._address(model, own))
        # One setting moves all of a provider's models, so they must share their address.
        self._providers = {name: url for name, (url, *more) in found.items() if url and not more}

    def _printed(self, *words: str) -> list[Json]:
        executable = shutil.which(self.program, path=self.environment.get("PATH")) or self.program
        # It may exit before a pipe has taken all of a long answer.
        with TemporaryFile() as file, suppress(subprocess.SubprocessError, ValueError):
            subprocess.run(
                command_for(executable, words),
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.DEVNULL,
                timeout=_ANSWER_SECONDS,
                check=True,
            )
            file.seek(0)
            return [*map(json.loads, _OBJECT.findall(file.read().decode().replace("\r\n", "\n")))]
        raise InputError(f"`opencode {' '.join(words)}` failed. Run it to see why.")

    def _address(self, model: Json, configured: object) -> str:
        """Empty if the proxy cannot serve this model."""
        if (package := str(inner(model, "api", "npm"))) not in _PACKAGES:
            return ""
        variable = self.environment.get(_URL_VARIABLES.get(package, ""))
        url = str(configured or inner(model, "api", "url") or variable or _PACKAGES[package])
        try:
            upstream_url(url := url.rstrip("/"))
        except InputError:
            return ""
        takes_any_path = "anthropic" not in package and "google" not in package
        return url if "${" not in url and (takes_any_path or url.endswith(_version(url))) else ""

    def _numbered(self) -> Iterator[tuple[str, str, str]]:
        """Each mount, with its provider and address. A provider's name may not fit in a path."""
        return ((str(n), *provider) for n, provider in enumerate(self._providers.items()))

    def mounts(self) -> dict[str, dict[str, str]]:
        return {mount: dict.fromkeys(DEFAULT_UPSTREAMS, url) for mount, _, url in self._numbered()}

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        providers = {
            name: {"options": {"baseURL": mount_url(url, token, mount) + _version(address)}}
            for mount, name, address in self._numbered()
        }
        server = {"type": "remote", "url": f"{url}/mcp", "oauth": False}
        headers = {"headers": {"Authorization": f"Bearer {token}"}}
        ours = {
            "provider": providers,
            "mcp": {MCP_SERVER: server | headers} if self.gets_tools else {},
        }
        own = json.loads(as_json(self.environment.get(_CONFIG_VARIABLE) or "{}"))
        variables = {_CONFIG_VARIABLE: json.dumps(merged(own, ours))}
        return Launch(self._arguments, variables | without_proxy_for_loopback(self.environment))
