"""One session: a proxy on a free port, and the host in front of it."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from library_of_context.actors.runtime import Runtime
from library_of_context.hosts.profile import RUN_VARIABLE
from library_of_context.integrations.hosts.running.batch import command_for
from library_of_context.integrations.hosts.running.claude_code import ClaudeCode
from library_of_context.integrations.hosts.running.codex import Codex
from library_of_context.integrations.hosts.running.launch import Host
from library_of_context.integrations.hosts.running.process import run_in_foreground
from library_of_context.model.errors import InputError
from library_of_context.protocols.http.daemon import serving
from library_of_context.protocols.http.guards import guards
from library_of_context.protocols.http.tokens import new_token
from library_of_context.protocols.mcp.over_http import McpEndpoint
from library_of_context.protocols.mcp.tools import HISTORY
from library_of_context.protocols.proxy.relay import Upstreams, upstream_url
from library_of_context.protocols.proxy.server import Proxy

HOSTS: dict[str, type[Host]] = {"claude-code": ClaudeCode, "codex": Codex}


def _upstreams(host: Host) -> Upstreams:
    """We call the provider as the host would have: by its proxy, and trusting its authorities."""
    url, tls = upstream_url(host.upstream), host.tls()
    openai, anthropic = (url, None) if host.provider == "openai" else (None, url)
    chatgpt = upstream_url(host.chatgpt_upstream) if host.chatgpt_upstream else None
    upstreams = Upstreams(openai, anthropic, chatgpt=chatgpt, environment=host.environment, tls=tls)
    upstreams.network_proxy(url)  # to refuse a bad setting now
    return upstreams


class GovernedRun:
    """Making one checks all that can be checked before anything is started or stored."""

    def __init__(self, host_name: str, arguments: Sequence[str]) -> None:
        kind = HOSTS[host_name]
        if (executable := shutil.which(kind.program)) is None:
            raise InputError(
                f"`{kind.program}` is not on the PATH. Install it: npm install -g {kind.package}"
            )
        self._executable, self._host = executable, kind(arguments, os.environ)
        self._name = host_name
        self._upstreams = _upstreams(self._host)
        self.sessions: dict[str, None] = {}  # in the order of their first request

    async def run(self, runtime: Runtime, **settings: Any) -> int:
        """The host's exit status. `settings` are the proxy's."""
        self._host.gets_tools = not settings.get("shadow")
        # The agent's commands inherit the token, so it opens no more than the agent has anyway.
        token = new_token()

        @web.middleware
        async def mend(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await handler(self._host.mended(request))

        app = web.Application(middlewares=[mend, guards(token, has_proxy=True)])
        McpEndpoint(runtime.acall, HISTORY, proxied=True).add_to(app)
        Proxy(
            runtime,
            token,
            self._upstreams,
            needs_identity=False,  # they inherit the base URL too, and may call the provider
            on_answered=lambda prompt: self.sessions.setdefault(prompt.session_id),
            **settings,
        ).add_to(app)
        with TemporaryDirectory(prefix="library-of-context-") as folder:
            async with serving(app, "127.0.0.1", 0) as url:
                launch = self._host.launch(url, token, Path(folder))
                command = command_for(self._executable, launch.arguments)
                variables = launch.variables | {RUN_VARIABLE: self._name}
                return await run_in_foreground(command, os.environ | variables)
