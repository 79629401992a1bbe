"""Keep a conversation in Anthropic's prompt cache during a pause.

The last request is sent again with `max_tokens: 0`, which renews its cache entry for the price of
reading it. The request and its credentials are held in memory, until the refreshes stop.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from aiohttp import web
from yarl import URL

from library_of_context.actors.runtime import Runtime
from library_of_context.billing.catalogue import find_model
from library_of_context.billing.refreshing import LEAD_SECONDS, worthwhile_refreshes
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.blocks import inner
from library_of_context.dialects.caching import LONG_LIFE_SECONDS, SHORT_LIFE_SECONDS, marked_life
from library_of_context.dialects.exchange import Reply
from library_of_context.dialects.usage import Usage, billed_usage
from library_of_context.hosts import HOSTS
from library_of_context.log import log
from library_of_context.model.plain import Json
from library_of_context.protocols.http.guards import HttpError
from library_of_context.protocols.proxy.charging import charge
from library_of_context.protocols.proxy.relay import Relay
from library_of_context.protocols.proxy.replies import Tap
from library_of_context.protocols.proxy.request import ProxyRequest

_POLL_SECONDS = 1.0  # the wall clock is watched, because a timer stops while a laptop sleeps
_ANTHROPIC = DIALECTS["anthropic"]


class Answered(NamedTuple):
    request: web.Request
    target: URL
    proxied: ProxyRequest
    body: bytes  # as we sent it
    at: float  # when we did, which is when the entry's life begins
    reply: Reply


def _thread(proxied: ProxyRequest) -> tuple[str | None, str]:
    return proxied.op.collection, proxied.op.session_id


def _can_be_refreshed(body: Json) -> bool:
    """Anthropic refuses `max_tokens: 0` with these, and without them it would miss the cache."""
    return not (
        inner(body, "thinking", "type") == "enabled"
        or inner(body, "output_config", "format")
        or inner(body, "tool_choice", "type") in ("any", "tool")
    )


def _calls_a_tool(reply: Reply) -> bool:
    return any(part.kind == "call" for m in reply.messages for part in _ANTHROPIC.read(m)[1])


def _life(last: Answered, usage: Usage) -> int:
    op = last.proxied.op
    if usage.written_1h > usage.written:  # as under a marker for the whole request
        return LONG_LIFE_SECONDS
    return marked_life(op.system, op.messages) or SHORT_LIFE_SECONDS


class Warmer:
    """For one host. It has one conversation at a time, and that may have subagents."""

    def __init__(self, runtime: Runtime, relay: Relay, minutes: float) -> None:
        self._runtime, self._relay, self._seconds = runtime, relay, 60 * minutes
        self._wanted: dict[tuple[str | None, str], Answered] = {}
        self._conversation: tuple[str | None, str] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def lifetime(self, _: web.Application) -> AsyncIterator[None]:
        yield
        self._wanted.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def stop(self, newer: ProxyRequest) -> None:
        """A refresh that is on its way is still awaited, so that its cost is counted."""
        if newer.purpose != "side call":
            self._wanted.pop(_thread(newer), None)

    def keep(self, last: Answered) -> None:
        proxied, usage = last.proxied, billed_usage(last.reply.usage)
        if not usage or proxied.op.dialect != _ANTHROPIC.name or proxied.purpose != "turn":
            return
        if any(host.subagent_header in last.request.headers for host in HOSTS.values()):
            if not _calls_a_tool(last.reply):  # it has given its answer
                return
        elif self._conversation != _thread(proxied):  # the user has left the last one
            self._conversation = _thread(proxied)
            self._wanted.clear()
        self._wanted[_thread(proxied)] = last
        self._tasks.add(task := asyncio.create_task(self._refreshing(last, usage)))
        task.add_done_callback(self._tasks.discard)

    async def _refreshing(self, last: Answered, usage: Usage) -> None:
        thread, life = _thread(last.proxied), _life(last, usage)
        used, model = last.at, find_model(last.proxied.op.model)
        left = worthwhile_refreshes(usage, model.prices(used, usage.input), life) if model else 0
        while self._wanted.get(thread) is last:
            now, expires = time.time(), used + life
            is_due = now >= expires - LEAD_SECONDS
            is_over = not left or now >= expires or expires >= last.at + self._seconds
            if not (is_over or is_due):
                await asyncio.sleep(_POLL_SECONDS)
            elif not is_over and await self._refreshed(last):
                used, left = now, left - 1
            elif self._wanted.get(thread) is last:
                del self._wanted[thread]

    async def _refreshed(self, last: Answered) -> bool:
        """Whether the entry was there. After a miss, another refresh might be paid in full too."""
        body, tap = msgspec.json.decode(last.body), Tap(last.proxied.endpoint)
        if not _can_be_refreshed(body):
            log().warning(
                "The cache was not kept warm. Anthropic refreshes no request that has manual "
                "thinking, a structured reply or a forced tool."
            )
            return False
        body.pop("stream", None)
        refresh = msgspec.json.encode(body | {"max_tokens": 0})
        with suppress(HttpError):
            tap.feed(await self._relay.fetch(last.request, last.target, refresh) or b"")
        if (usage := billed_usage(tap.usage())) is None:
            log().warning("The cache was not kept warm. The provider did not accept the refresh.")
            return False
        charge(self._runtime, last.proxied.op, tap.usage(), is_refresh=True)
        return usage.read > usage.written + usage.written_1h
