"""Give each request under `run` its thread, and that thread its place in the project."""

import dataclasses
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, cast

from msgspec.structs import replace

from library_of_context.dialects.blocks import objects
from library_of_context.hosts import HOSTS, Host
from library_of_context.hosts.profile import SESSION_HEADER
from library_of_context.integrations.hosts.project import branch_at
from library_of_context.integrations.hosts.running.launch import Launcher
from library_of_context.model.parts import readable
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.protocols.proxy.identity import identify, parent_of, sender_of
from library_of_context.protocols.proxy.request import ProxyRequest, read_request
from library_of_context.protocols.proxy.routes import Route
from library_of_context.protocols.proxy.unnamed import UnnamedThreads, turns_of
from library_of_context.store.store import Store


class Membership(NamedTuple):
    """How a run's sessions belong to their project."""

    collection: str
    user_id: str
    private: bool


class Sessions:
    def __init__(self, store: Store, launcher: Launcher, membership: Membership) -> None:
        self._launcher, self._membership = launcher, membership
        self._profile = HOSTS.get(launcher.name) or Host(launcher.name)
        self._unnamed = UnnamedThreads(
            store, membership.collection, membership.user_id, launcher.name
        )
        self._main = ""  # the latest session that is no subagent, among those with no name

    def read(
        self, route: Route, headers: Mapping[str, str], budget: int | None, data: bytes, body: Json
    ) -> ProxyRequest | None:
        """None for a request that passes through, as from a command that the agent has run."""
        parent = parent_of(headers)
        if not identify(headers, body):
            if (named := self._named(route, headers, body)) is None:
                return None
            session_id, parent = named
            headers = ChainMap({SESSION_HEADER: session_id}, cast("dict[str, str]", headers))
        if (request := read_request(route, headers, budget, data, body)) is None:
            return None
        op, sender = request.op, sender_of(headers) or self._profile
        op = replace(
            op,
            user_id=op.user_id or self._membership.user_id,
            private=op.private or self._membership.private,
            origin=Origin(sender.name, branch_at(Path()), bool(parent), parent),
            dropped=op.dropped
            or ("trimmed" if _follows_a_summary(sender, route, op.messages) else None),
        )
        return dataclasses.replace(request, op=op)

    def _named(
        self, route: Route, headers: Mapping[str, str], body: Json
    ) -> tuple[str, str] | None:
        """The thread of a request that names none, and its parent if it is a subagent's."""
        profile, dialect = self._profile, route.dialect
        if profile.session_headers or (profile.user_agent and sender_of(headers) is not profile):
            return None
        messages = [*objects(dialect.transcript(route.endpoint.transcript(body)))]
        if not (turns := turns_of(dialect, messages)):
            return None
        tools = [
            name
            for tool in objects(route.endpoint.tools(body))
            for name in dialect.tool_names(tool)
        ]
        if route.kind == "count" or (profile.turns_have_tools and not tools):
            return (nearest, "") if (nearest := self._unnamed.nearest(turns)) else None
        session_id = self._unnamed.thread_of(turns, self._launcher.session_of(messages))
        if profile.subagent_tool in tools:
            return session_id, session_id.rpartition("/")[0] or self._main
        self._main = session_id
        return session_id, ""


def _follows_a_summary(host: Host, route: Route, messages: list[Json]) -> bool:
    """Then the turns that are missing were compacted away, and not edited."""
    opening = (route.dialect.read(message) for message in messages[:-1])
    first = next((parts for role, parts in opening if role == "user"), None)
    return first is not None and readable(first).strip() == host.opens_after_summary
