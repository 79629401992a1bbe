"""The settings that send a host's model calls through the proxy. They are printed, not written."""

import shlex

from library_of_context.integrations.hosts.running.claude_code import ON_WITH_ANTHROPIC
from library_of_context.integrations.hosts.setup.commands import command, powershell_word
from library_of_context.protocols.config import Config

_URL = "http://127.0.0.1:8765"
_UPSTREAMS = {
    "claude-code": ["--anthropic-upstream", "https://api.anthropic.com"],
    "codex": ["--openai-upstream", "https://api.openai.com/v1"],
}
_VARIABLES = {  # {} stands for the daemon's token
    "claude-code": {
        "ANTHROPIC_BASE_URL": _URL,
        "ANTHROPIC_CUSTOM_HEADERS": "X-Library-Token: {}",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        **ON_WITH_ANTHROPIC,
    },
    "codex": {"LIBRARY_OF_CONTEXT_TOKEN": "{}"},
}
CODEX_PROVIDER = f"""\
model_provider = "library-of-context"

[model_providers.library-of-context]
name = "Library of Context"
base_url = "{_URL}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
env_http_headers = {{ "X-Library-Token" = "LIBRARY_OF_CONTEXT_TOKEN" }}
"""


def settings(host: str, config: Config, *, windows: bool) -> str:
    serve, file = [*command(config), "serve", *_UPSTREAMS[host]], str(config.token_file)
    if windows:
        start = " ".join(["&", *map(powershell_word, serve)])
        form, token = '$env:{} = "{}"', f"$(Get-Content -LiteralPath {powershell_word(file)})"
    else:
        start, form, token = shlex.join(serve), 'export {}="{}"', f"$(cat {shlex.quote(file)})"
    variables = (form.format(name, text.format(token)) for name, text in _VARIABLES[host].items())
    steps = [
        f"Start the daemon before the host, and leave it running:\n\n{start}",
        "Start the host from a shell with these settings:\n\n" + "\n".join(variables),
    ]
    if host == "codex":
        where = "Put the first line at the top of ~/.codex/config.toml, and the table at its end:"
        steps.insert(1, f"{where}\n\n{CODEX_PROVIDER.rstrip()}")
    return "\n\n".join(steps)
