"""One session: a proxy on a free port, and the host in front of it."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from library_of_context.actors.runtime import Runtime
from library_of_context.hosts.profile import RUN_VARIABLE, TOKEN_HEADER
from library_of_context.integrations.hosts.project import PRIVATE_VARIABLE
from library_of_context.integrations.hosts.running.batch import command_for
from library_of_context.integrations.hosts.running.claude_code import ClaudeCode
from library_of_context.integrations.hosts.running.codex import Codex
from library_of_context.integrations.hosts.running.command import AnyCommand
from library_of_context.integrations.hosts.running.gemini import Gemini
from library_of_context.integrations.hosts.running.launch import Launcher, mount_url
from library_of_context.integrations.hosts.running.opencode import OpenCode
from library_of_context.integrations.hosts.running.process import run_in_foreground
from library_of_context.integrations.hosts.running.sessions import Membership, Sessions
from library_of_context.model.errors import InputError
from library_of_context.protocols.http.daemon import serving
from library_of_context.protocols.http.guards import guards
from library_of_context.protocols.http.tokens import new_token
from library_of_context.protocols.mcp.callers import for_the_project, loading_the_index
from library_of_context.protocols.mcp.over_http import McpEndpoint
from library_of_context.protocols.mcp.tools import HISTORY
from library_of_context.protocols.proxy.relay import Upstreams, upstream_url
from library_of_context.protocols.proxy.server import Proxy
from library_of_context.store.opening import open_store

_MOUNT_STEPS = 3  # in the path that `mount_url` makes
HOSTS: dict[str, type[Launcher]] = {k.name: k for k in (ClaudeCode, Codex, OpenCode, Gemini)}


def _upstreams(host: Launcher) -> dict[str, Upstreams]:
    """We call a provider as the host would have: by its proxy, and trusting its authorities."""
    tls, found = host.tls(), {}
    for mount, bases in host.mounts().items():
        urls = {api: upstream_url(base) for api, base in bases.items()}
        found[mount] = Upstreams(**urls, environment=host.environment, tls=tls)
        for url in urls.values():
            found[mount].network_proxy(url)  # to refuse a bad setting now
    return found


def _with_its_token_in_a_header(request: web.Request) -> web.Request:
    """A request to a mount, as if it had come to the proxy's own address."""
    if (token := request.match_info.get("token")) is None:
        return request
    headers = request.headers.copy()
    headers[TOKEN_HEADER] = token
    rest = request.raw_path.split("/", _MOUNT_STEPS + 1)[-1]
    return request.clone(rel_url=URL(f"/{rest}", encoded=True), headers=headers)


class GovernedRun:
    """Making one checks all that can be checked before anything is started or stored."""

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        """`name` is a host's, or else any program's."""
        kind = HOSTS.get(name) or next((k for k in HOSTS.values() if k.program == name), None)
        if (executable := shutil.which(program := kind.program if kind else name)) is None:
            advice = f" Install it: npm install -g {kind.package}" if kind else ""
            raise InputError(f"`{program}` is not on the PATH.{advice}")
        self._executable, self._host = executable, (kind or AnyCommand)(arguments, os.environ)
        self._upstreams = _upstreams(self._host)
        self.sessions: dict[str, None] = {}  # in the order of their first request

    async def run(self, runtime: Runtime, membership: Membership, **settings: Any) -> int:
        """The host's exit status. `settings` are the proxy's."""
        self._host.gets_tools = not settings.get("shadow")
        # The agent's commands inherit the token, so it opens no more than the agent has anyway.
        token = new_token()

        @web.middleware
        async def mend(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await handler(self._host.mended(_with_its_token_in_a_header(request)))

        app = web.Application(middlewares=[mend, guards(token, has_proxy=True)])
        call = for_the_project(runtime.acall, membership.user_id)
        McpEndpoint(call, HISTORY, proxied=True).add_to(app)
        runtime.submit(loading_the_index(membership.user_id))
        with closing(open_store(runtime.location, read_only=True)) as store:
            sessions = Sessions(store, self._host, membership)
            for mount, upstreams in self._upstreams.items():
                Proxy(
                    runtime,
                    token,
                    upstreams,
                    read=sessions.read,
                    on_answered=lambda prompt: self.sessions.setdefault(prompt.session_id),
                    **settings,
                ).add_to(app, mount and mount_url("", "{token}", mount))
            return await self._serve(app, token, private=membership.private)

    async def _serve(self, app: web.Application, token: str, *, private: bool) -> int:
        with TemporaryDirectory(prefix="library-of-context-") as folder:
            async with serving(app, "127.0.0.1", 0) as url:
                launch = self._host.launch(url, token, Path(folder))
                command = command_for(self._executable, launch.arguments)
                variables = launch.variables | {RUN_VARIABLE: self._host.name}
                variables |= {PRIVATE_VARIABLE: "1"} if private else {}
                try:
                    return await run_in_foreground(command, os.environ | variables)
                finally:
                    self._host.finish()
