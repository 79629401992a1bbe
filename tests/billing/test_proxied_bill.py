"""The proxy's money, against the stand-in provider's own bill."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from library_of_context.billing.charges import summed
from library_of_context.protocols.http.daemon import application, serving
from library_of_context.protocols.proxy import warming
from library_of_context.protocols.proxy.relay import Relay, Upstreams
from library_of_context.protocols.proxy.server import Proxy
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from tests.protocols.test_proxy import stream_of
from tests.support.dialogue import call, filler, step, user
from tests.support.programs import cli, cli_json, stored_bytes
from tests.support.provider import Provider, Says

MARKER = {"cache_control": {"type": "ephemeral"}}
SYSTEM = [{"type": "text", "text": filler(2000, 99), **MARKER}]
LOGS = [step("anthropic", filler(4000, n), command=f"cat log{n}") for n in range(12)]
KEY, TOKEN = "dummy-provider-key", "dummy-daemon-token"


def turn(steps, **more):
    messages = [user("Read the logs."), *(message for some in LOGS[:steps] for message in some)]
    body = {"model": "claude-haiku-4-5", "max_tokens": 99, "stream": True, "system": SYSTEM}
    return body | {"messages": messages, "tools": [{"name": "run"}], **MARKER, **more}


def next_step(seen):
    """So that the client's next transcript holds this reply."""
    sent = json.dumps(seen.messages[-1])
    done = next((n + 1 for n, (_, result) in enumerate(LOGS) if json.dumps(result) == sent), 0)
    return Says(items=LOGS[done][:1])


@pytest.fixture
def provider():
    with Provider(next_step) as running:
        yield running


@pytest.fixture
def session(library, database, provider):
    """Plays a client's script through a proxy with these settings, and gives the stored totals."""

    @asynccontextmanager
    async def client(settings):
        upstreams = Upstreams(URL(f"{provider.url}/v1"), URL(provider.url))
        app = application(
            library._runtime, TOKEN, Proxy(library._runtime, TOKEN, upstreams, **settings)
        )
        async with serving(app, "127.0.0.1", 0) as url, aiohttp.ClientSession(url) as http:

            async def ask(body, name="s", path="/v1/messages", **headers):
                headers = {key.replace("_", "-"): value for key, value in headers.items()}
                own = {"X-Library-Token": TOKEN, "x-api-key": KEY, "x-claude-code-session-id": name}
                async with http.post(path, json=body, headers=own | headers) as response:
                    assert response.ok, await response.text()
                    await response.read()

            yield ask

    def play(script, **settings):
        async def playing():
            async with client(settings) as ask:
                await script(ask)

        asyncio.run(playing())
        library.close()
        store = open_store(location(database), read_only=True)
        try:
            return summed(store.totals("default").values())
        finally:
            store.close()

    return play


def with_a_pause(clock):
    async def script(ask):
        for steps in range(11):
            clock(400 if steps == 8 else 5)
            await ask(turn(steps))

    return script


def bill_without_us(clock):
    async def playing(url):
        async with aiohttp.ClientSession(url) as http:

            async def ask(body):
                await (await http.post("/v1/messages", json=body)).read()

            await with_a_pause(clock)(ask)

    with Provider(next_step) as alone:
        asyncio.run(playing(alone.url))
    return alone.bill


def test_our_money_is_the_providers_bill_and_the_baseline_is_its_bill_without_us(
    session, provider, clock, database
):
    totals = session(with_a_pause(clock))
    assert totals.paid == pytest.approx(provider.bill)
    assert totals.without == pytest.approx(bill_without_us(clock), rel=0.02)
    assert totals.paid < 0.9 * totals.without
    (listed,) = cli_json("--db", database, "threads", "--json")
    assert (listed["paid"], listed["without"]) == (totals.paid, totals.without)
    assert f"11 requests cost ${totals.paid:.3f}" in cli("--db", database, "threads").stdout


def test_a_shadow_sends_what_it_was_given_and_tells_what_we_would_have_cost(
    session, provider, clock
):
    totals = session(with_a_pause(clock), shadow=True)
    assert [seen.body for seen in provider.seen] == [turn(steps) for steps in range(11)]
    assert (totals.paid, totals.without) == pytest.approx((provider.bill, provider.bill))
    assert 0.7 < totals.with_us / totals.without < 0.9


def test_a_shadow_passes_on_what_cannot_be_governed(session, provider):
    async def script(ask):
        await ask(turn(1), X_Library_Budget="256")
        await ask({"input": "Hi", "previous_response_id": "r1"}, path="/v1/responses")

    provider.model = lambda seen: Says("Done.")
    session(script, shadow=True)
    assert len(provider.seen) == 2


def test_a_hosts_own_calls_are_on_the_bill_even_before_the_first_turn(session, provider):
    async def script(ask):
        await ask(turn(0, tools=[]), x_claude_code_request_class="auxiliary")
        await ask(turn(0))

    totals = session(script)
    assert (totals.requests, totals.paid) == (2, pytest.approx(provider.bill))


@pytest.mark.parametrize("ending", [[], ["message_stop"]], ids=["broken off", "out of tokens"])
def test_a_reply_that_ends_inside_a_call_is_on_the_bill(session, provider, ending):
    usage = {"input_tokens": 1000, "output_tokens": 200}
    provider.model = stream_of(
        {"type": "message_start", "message": {"content": [], "usage": usage}},
        {"type": "content_block_start", "content_block": {"type": "tool_use", "input": {}}},
        {"type": "content_block_delta", "delta": {"partial_json": '{"text": "Once upon'}},
        *({"type": kind} for kind in ending),
    )
    assert session(lambda ask: ask(turn(0))).paid == pytest.approx(0.002)


def refreshes(provider):
    return [seen for seen in provider.seen if seen.body["max_tokens"] == 0]


@pytest.fixture
def pause(clock, monkeypatch):
    """Lets minutes pass one at a time. The clock waits while a refresh is on its way."""
    monkeypatch.setattr(warming, "_POLL_SECONDS", 0.001)
    fetch, on_its_way = Relay.fetch, asyncio.Lock()

    async def watched(*arguments):
        async with on_its_way:
            return await fetch(*arguments)

    async def passing(minutes):
        for _ in range(minutes):
            clock(60)
            await asyncio.sleep(0.005)
            async with on_its_way:
                pass

    monkeypatch.setattr(Relay, "fetch", watched)
    return passing


def test_a_pause_is_bridged_and_the_refreshes_are_on_the_bill(session, provider, pause, database):
    async def script(ask):
        await ask(turn(0))
        await ask(turn(1))
        await pause(10)
        await ask(turn(2))

    totals = session(script, keep_warm_minutes=30)
    before, after = provider.seen[1], provider.seen[-1]
    assert (len(refreshes(provider)), provider.refusals) == (2, [])
    assert after.cached == pytest.approx(before.tokens, rel=0.01)
    assert totals.paid == pytest.approx(provider.bill) and totals.paid < totals.without
    assert KEY.encode() not in stored_bytes(database)


@pytest.mark.parametrize(
    ("minutes", "more", "count"),
    [
        (0, {}, 0),
        (10, {}, 2),
        (600, {}, 11),  # a twelfth would cost more than writing the cache again
        (30, {"thinking": {"type": "enabled", "budget_tokens": 1024}}, 0),
    ],
)
def test_refreshes_stop(session, provider, pause, minutes, more, count):
    async def script(ask):
        await ask(turn(0, **more))
        await pause(4 * count + 9)

    session(script, keep_warm_minutes=minutes)
    assert (len(refreshes(provider)), provider.refusals) == (count, [])


def test_an_expired_cache_is_not_refreshed_as_after_a_laptops_sleep(
    session, provider, clock, pause
):
    async def script(ask):
        await ask(turn(0))
        clock(301)
        await pause(1)

    session(script, keep_warm_minutes=30)
    assert not refreshes(provider)


def test_only_the_conversation_in_hand_and_its_waiting_subagents_are_kept(session, provider, pause):
    async def script(ask):
        await ask(turn(0), "cleared")
        await ask(turn(0), "new")
        provider.model = lambda seen: Says(calls=[call()])
        await ask(turn(0), "new", x_claude_code_agent_id="waiting")
        provider.model = lambda seen: Says("Done.")
        await ask(turn(0), "new", x_claude_code_agent_id="finished")
        await pause(5)

    session(script, keep_warm_minutes=30)
    names = "x-claude-code-session-id", "x-claude-code-agent-id"
    kept = {tuple(map(seen.headers.get, names)) for seen in refreshes(provider)}
    assert kept == {("new", None), ("new", "waiting")}


@pytest.mark.parametrize("arguments", [("claude-code", "--shadow"), ("codex",)])
def test_keep_warm_is_refused_where_it_cannot_work(arguments):
    assert "--keep-warm" in cli("run", *arguments, "--keep-warm", "30", status=2).stderr
