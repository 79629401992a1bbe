"""Send any program's model calls to us, by the variables that the providers' SDKs read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from library_of_context.integrations.hosts.running.launch import (
    DEFAULT_UPSTREAMS,
    Launch,
    Launcher,
    mount_url,
    without_proxy_for_loopback,
)

# The official SDK's variable comes first, and then LiteLLM's.
_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL",),
}


class AnyCommand(Launcher):
    name = "command"
    certificates_variables = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._arguments, self.environment = list(arguments), environment

    def mounts(self) -> dict[str, dict[str, str]]:
        """One for each provider, so that no guess at a route sends a key to another."""
        given = {
            p: next(filter(None, map(self.environment.get, n)), "") for p, n in _VARIABLES.items()
        }
        return {
            p: dict.fromkeys(_VARIABLES, url or DEFAULT_UPSTREAMS[p]) for p, url in given.items()
        }

    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        variables = {
            name: mount_url(url, token, provider) + "/v1" * (provider == "openai")
            for provider, names in _VARIABLES.items()
            for name in names
        }
        return Launch(self._arguments, variables | without_proxy_for_loopback(self.environment))
