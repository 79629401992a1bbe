import asyncio
import http.client
import itertools
import json
import threading

import anthropic
import openai
import pytest
from aiohttp import web
from google import genai

from library_of_context.integrations.importers.compression import zstd
from library_of_context.model.limits import MAX_BODY_BYTES
from tests.support import rules
from tests.support.dialogue import DIALECTS, call, filler, reply, results, step, user
from tests.support.programs import Daemon, eventually, stored_bytes
from tests.support.provider import Provider, Says

KEY = "dummy-provider-key"
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
PATHS = {
    "openai": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
TOOL = {"name": "run", "input_schema": SCHEMA}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    database = tmp_path_factory.mktemp("proxy") / "library.sqlite"
    with Provider() as provider:
        upstreams = "--openai-upstream", f"{provider.url}/v1/", "--anthropic-upstream", provider.url
        with Daemon(database, *upstreams, "--gemini-upstream", provider.url) as daemon:
            yield daemon, provider


@pytest.fixture
def daemon(running):
    return running[0]


@pytest.fixture
def provider(running):
    vars(running[1]).update(vars(Provider()))
    return running[1]


def send(daemon, path, body, method="POST", **headers):
    base = {"X-Library-Token": daemon.token, "Authorization": f"Bearer {KEY}"}
    return daemon.request(
        method, path, body, base | {k.replace("_", "-"): v for k, v in headers.items()}
    )


def events(daemon, session):
    return daemon.get(f"/context/status/{session}")["watermarks"]["recorded_through"]


def ask_with_sdk(daemon, dialect, streamed, headers):
    """A function from a transcript to the reply's items and call id, in the SDK's own objects."""
    options = {"api_key": KEY, "default_headers": headers, "max_retries": 0}
    client = openai.OpenAI(base_url=f"{daemon.url}/v1", **options)
    if dialect == "azure":
        client = openai.AzureOpenAI(azure_endpoint=daemon.url, api_version="2025-04-01", **options)

    def chat(messages):
        asked = {
            "model": "m",
            "messages": messages,
            "tools": [{"type": "function", "function": {"name": "run", "parameters": SCHEMA}}],
        }
        if streamed:
            with client.chat.completions.stream(**asked) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**asked).choices[0].message
        return [message], message.tool_calls[0].id

    def responses(messages):
        tools = [{"type": "function", "name": "run", "parameters": SCHEMA}]
        got = client.responses.create(
            model="m", input=messages, instructions="Be brief.", tools=tools, stream=streamed
        )
        output = (list(got)[-1].response if streamed else got).output
        return output, output[-1].call_id

    claude = anthropic.Anthropic(base_url=daemon.url, **options)

    def messages_api(messages):
        asked = {
            "model": "m",
            "max_tokens": 99,
            "messages": messages,
            "system": "Be brief.",
            "tools": [TOOL],
        }
        if streamed:
            with claude.messages.stream(**asked) as stream:
                content = stream.get_final_message().content
        else:
            content = claude.messages.create(**asked).content
        return [{"role": "assistant", "content": content}], content[-1].id

    def generate_content(contents):
        tools = [{"function_declarations": [{"name": "run", "parameters_json_schema": SCHEMA}]}]
        config = {"system_instruction": "Be brief.", "tools": tools}
        asked = {"model": "gemini-3-pro", "contents": contents, "config": config}
        if streamed:  # as the SDK's own chats do, it keeps each chunk
            chunks = list(google.models.generate_content_stream(**asked))
        else:
            chunks = [google.models.generate_content(**asked)]
        return [chunk.candidates[0].content for chunk in chunks], chunks[-1].function_calls[0].id

    if dialect == "gemini":
        google = gemini_client(daemon, headers)
        return generate_content
    return {"responses": responses, "anthropic": messages_api}.get(dialect, chat)


def gemini_client(daemon, headers):
    options = {"base_url": daemon.url, "headers": headers}
    return genai.Client(api_key=KEY, vertexai=False, http_options=options)


@pytest.mark.parametrize("steps", [80, pytest.param(200, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("sdk", [*PATHS, "azure"])
def test_the_official_sdks_run_a_long_loop_streamed_and_not(daemon, provider, sdk, steps):
    dialect = "openai" if sdk == "azure" else sdk
    provider.window, provider.rate = 6000, 1.15 if dialect in ("anthropic", "gemini") else 1
    provider.model = lambda seen: Says(
        "Next.", [call(command=f"check {len(provider.seen)}")], "Hmm."
    )
    session = f"loop-{sdk}-{steps}"
    headers = {
        "X-Library-Token": daemon.token,
        "X-Library-Session": session,
        "X-Library-Budget": "6000",
    }
    asks = [ask_with_sdk(daemon, sdk, streamed, headers) for streamed in (False, True)]
    messages, stored = [user("Audit the depots.", dialect)], 0
    for number in range(steps):
        items, call_id = asks[4 * number // steps % 2](messages)
        messages += items + results(
            dialect, {call_id: filler(9000 if number % 50 == 9 else 100, number)}
        )
        stored += 1 + (len(items) if dialect == "responses" else 1)
    assert not provider.refusals
    assert all("Audit the depots." in rules.text_of(seen.messages) for seen in provider.seen)
    pairs = itertools.pairwise(seen.messages for seen in provider.seen)
    assert 0.85 * steps < sum(new[: len(old)] == old for old, new in pairs) < steps - 2
    eventually(lambda: events(daemon, session) == stored)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_govern_takes_the_sdks_own_objects(daemon, provider, library, dialect):
    provider.model = lambda seen: Says("Next.", [call(command="check")], "Hmm.")
    ask = ask_with_sdk(
        daemon,
        dialect,
        True,
        {"X-Library-Token": daemon.token, "X-Library-Session": f"objects-{dialect}"},
    )
    items, call_id = ask([user("Go.")])
    prompt = library.open_context_governor("t").govern(
        [user("Go."), *items, *results(dialect, {call_id: "ok"})], dialect=dialect
    )
    ask(json.loads(json.dumps(prompt.messages)))
    assert not provider.refusals and call_id in json.dumps(provider.seen[-1].messages)


def test_unknown_fields_headers_and_errors_pass_and_secrets_do_not(daemon, provider):
    async def refuse(_):
        return web.Response(
            status=429, body=b"slow \xff down", headers={"Retry-After": "7", "Request-Id": "r1"}
        )

    provider.model = lambda seen: refuse
    body = {"messages": [user("Hi.")], "future": {"a": [1]}}
    response = send(
        daemon,
        "/v1/messages?beta=true",
        body,
        X_Library_Session="e",
        anthropic_beta="b1",
        X_Copy=daemon.token,
    )
    assert (response.status, response.data, response.getheader("Retry-After")) == (
        429,
        b"slow \xff down",
        "7",
    )
    assert (
        int(response.getheader("X-Library-Tokens-Received"))
        > 0
        < int(response.getheader("X-Library-Tokens-Sent"))
    )
    (seen,) = provider.seen
    assert (seen.path, seen.body, seen.headers["anthropic-beta"]) == (
        "/v1/messages?beta=true",
        body,
        "b1",
    )
    assert seen.headers["Authorization"] == f"Bearer {KEY}"
    assert daemon.token not in str(seen) and "x-library" not in str(seen).lower()
    assert KEY.encode() not in stored_bytes(daemon.database) + daemon.log.read_bytes()


def test_side_routes_pass_through_to_the_configured_upstream_alone(daemon, provider):
    async def redirect(_):
        raise web.HTTPTemporaryRedirect(f"{provider.url}/elsewhere")

    assert send(daemon, "/v1/models", None, "GET").getheader("X-Side") == "yes"
    assert send(daemon, "/v1/messages/count_tokens", {"messages": []}).value["input_tokens"] == 1
    assert send(daemon, "/v1/models/%2e%2e/%2e%2e/admin", None, "GET").status == 404
    assert daemon.request("GET", "/v1/models").status == 401
    assert send(daemon, "/v1/responses", None, "GET", Upgrade="websocket").status == 426
    provider.model = lambda seen: redirect
    assert send(daemon, "/v1/responses", {"input": "Hi."}, X_Library_Session="r").status == 307
    assert [seen.path for seen in provider.seen] == [
        "/v1/models",
        "/v1/messages/count_tokens",
        "/v1/responses",
    ]


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        ({}, {}, "X-Library-Session"),
        ({"previous_response_id": "resp1"}, {"X_Library_Session": "s"}, "previous_response_id"),
        ({}, {"X_Library_Session": "s", "X_Library_Budget": "lots"}, "X-Library-Budget"),
        ({}, {"X_Library_Session": "s", "X_Library_Budget": "10"}, "X-Library-Budget"),
        ({}, {"X_Library_Session": "s", "X_Library_Dropped": "lost"}, "X-Library-Dropped"),
        ({"input": None}, {"X_Library_Session": "s"}, "`input`"),
        (
            {"instructions": filler(900)},
            {"X_Library_Session": "s", "X_Library_Budget": "500"},
            "over the budget",
        ),
    ],
)
def test_what_cannot_be_governed_is_refused_and_never_sent(daemon, provider, body, headers, cause):
    response = send(daemon, "/v1/responses", {"input": "Hi.", **body}, **headers)
    assert (response.status, provider.seen) == (400, [])
    assert cause in response.value["error"]


def test_subagents_get_their_own_thread_and_side_calls_disturb_none(daemon, provider):
    host, main = (
        {"x_claude_code_session_id": "cc"},
        {"messages": [user("Fix it.")], "tools": [TOOL]},
    )
    send(daemon, "/v1/messages", main, **host)
    eventually(lambda: events(daemon, "cc") == 2)
    send(daemon, "/v1/messages", {"messages": [user("Write a title.")]}, **host)
    send(
        daemon,
        "/v1/messages",
        main | {"messages": [user("Label it.")]},
        x_claude_code_request_class="auxiliary",
        **host,
    )
    send(
        daemon,
        "/v1/messages",
        main | {"messages": [user("Explore.")]},
        x_claude_code_agent_id="a1",
        **host,
    )
    send(daemon, "/v1/responses", {"input": "Hi."}, thread_id="child", session_id="root")
    eventually(
        lambda: (
            [events(daemon, name) for name in ("cc", "cc%2Fa1", "child", "root")] == [2, 2, 2, 0]
        )
    )
    assert len(provider.seen) == 5


def test_a_transcript_may_be_larger_than_other_bodies(daemon, provider):
    # Pictures make up most of the bytes, as they cost far less to count and to index than text.
    url = "data:image/png;base64," + "A" * (MAX_BODY_BYTES // 10)
    picture = {"type": "image_url", "image_url": {"url": url}}
    messages = []
    for number in range(12):
        text = {"type": "text", "text": f"Part {number}. " + "word " * 20_000}
        messages += [user([text, picture]), *reply("openai", "Ok.")]
    response = send(
        daemon,
        "/v1/chat/completions",
        {"messages": [*messages, user("Done?")]},
        X_Library_Session="big",
    )
    assert response.status == 200 and provider.seen[0].tokens <= 100_000 < int(
        response.getheader("X-Library-Tokens-Received")
    )


@pytest.mark.parametrize("leaver", ["client", "upstream"])
def test_a_stream_is_relayed_as_it_comes_and_a_break_reaches_the_other_end(
    daemon, provider, leaver
):
    cancelled, received = threading.Event(), threading.Event()

    async def trickle(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b": ping\n")
        try:
            while leaver == "client" or not received.is_set():
                await asyncio.sleep(0.01)
        finally:
            cancelled.set()
        request.transport.close()
        return response

    provider.model = lambda seen: trickle
    connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=60)
    headers = {"X-Library-Token": daemon.token, "X-Library-Session": leaver}
    connection.request(
        "POST", "/v1/chat/completions", json.dumps({"messages": [user("Hi.")]}), headers
    )
    response = connection.getresponse()
    assert response.readline() == b": ping\n"
    received.set()
    if leaver == "upstream":
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    connection.close()
    assert cancelled.wait(60) and events(daemon, leaver) == 1


def long_run(dialect):
    steps = (item for number in range(30) for item in step(dialect, filler(300, number)))
    field = {"responses": "input", "gemini": "contents"}.get(dialect, "messages")
    return {field: [user("Audit it.", dialect), *steps]}


@pytest.mark.parametrize(("rate", "budget"), [(2.2, 8000), (1.0, 100_000)], ids=["count", "budget"])
@pytest.mark.parametrize(("dialect", "path"), PATHS.items())
def test_a_request_refused_as_too_long_is_cut_and_sent_once_more(
    daemon, provider, path, dialect, rate, budget
):
    provider.rate, provider.window = rate, 8000
    headers = {"X_Library_Session": f"over-{dialect}-{rate}", "X_Library_Budget": str(budget)}
    body = long_run(dialect)
    (field,) = body
    if rate > 1:  # as much as fits by our own count, and more than fits by the provider's
        body[field] = body[field][: 25 if dialect == "anthropic" else 29]
    assert send(daemon, path, body, **headers).status == 200
    assert (len(provider.refusals), len(provider.seen)) == (1, 2)
    body[field] += step(dialect, "fine")
    assert send(daemon, path, body, **headers).status == 200
    assert len(provider.refusals) == 1


def test_a_second_overflow_reaches_the_client_as_the_provider_worded_it(daemon, provider):
    provider.window = 20
    response = send(daemon, "/v1/messages", long_run("anthropic"), X_Library_Session="hopeless")
    assert (response.status, len(provider.seen)) == (400, 2)
    assert response.value["error"]["message"].startswith("prompt is too long")


def stream_of(*events):
    async def handler(_):
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=body, content_type="text/event-stream")

    return lambda seen: handler


def test_an_overflow_inside_a_stream_makes_the_clients_own_retry_smaller(daemon, provider):
    failed = {"status": "failed", "error": {"code": "context_length_exceeded"}}
    provider.model = stream_of({"type": "response.failed", "response": failed})

    def retried():
        send(daemon, "/v1/responses", long_run_once, X_Library_Session="failed")
        return provider.seen[-1].tokens < 0.8 * provider.seen[0].tokens

    long_run_once = long_run("responses")
    assert any(retried() for _ in range(3))


def test_a_stream_with_no_content_type_gives_its_reply_and_its_usage(daemon, provider):
    provider.stream_type, provider.rate = "", 2
    body = {"input": [user(filler(2000))], "stream": True}
    first = send(daemon, "/v1/responses", body, X_Library_Session="untyped")
    assert first.getheader("Content-Type") == "text/event-stream"
    eventually(lambda: events(daemon, "untyped") == 2)
    second = send(daemon, "/v1/responses", body, X_Library_Session="untyped")
    assert int(second.getheader("X-Library-Tokens-Sent")) >= provider.seen[-1].tokens


def test_a_streamed_compaction_is_stored_whole(daemon, provider):
    block = {"type": "compaction", "content": "So far: two depots.", "encrypted_content": "sealed"}
    provider.model = stream_of(
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "content_block": {"type": "compaction", "content": None}},
        {"type": "content_block_delta", "delta": {**block, "type": "compaction_delta"}},
        {"type": "message_stop"},
    )
    send(daemon, "/v1/messages", {"messages": [user("Go.")]}, X_Library_Session="compacted")
    eventually(lambda: events(daemon, "compacted") == 2)
    provider.model = lambda seen: Says("Done.")
    messages = [user("Go."), {"role": "assistant", "content": [block]}, user("Go on.")]
    send(daemon, "/v1/messages", {"messages": messages}, X_Library_Session="compacted")
    eventually(lambda: events(daemon, "compacted") == 4)  # the resent block was not new


def test_a_zstd_body_and_a_stored_prompt_with_no_input_are_accepted(daemon, provider):
    packed = zstd.compress(json.dumps({"input": "Hi."}).encode())
    headers = {"X_Library_Session": "forms"}
    assert send(daemon, "/v1/responses", packed, Content_Encoding="zstd", **headers).status == 200
    assert send(daemon, "/v1/responses", {"prompt": {"id": "p1"}}, **headers).status == 200
    assert [seen.body for seen in provider.seen] == [{"input": "Hi."}, {"prompt": {"id": "p1"}}]


def test_a_request_whose_tools_are_an_item_is_no_side_call(daemon, provider):
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"name": "run"}]}
    for task, stored in ("Fix it.", 3), ("No, test it.", 5):
        send(daemon, "/v1/responses", {"input": [tools, user(task)]}, thread_id="items")
        eventually(lambda stored=stored: events(daemon, "items") == stored)


def test_an_upstream_that_is_down_or_not_configured_is_named(database):
    with Provider() as provider:
        pass
    with Daemon(database, "--openai-upstream", provider.url) as daemon:
        body = {"messages": [user("Hi.")]}
        assert send(daemon, "/v1/chat/completions", body, X_Library_Session="s").status == 502
        assert "--gemini-upstream" in send(daemon, PATHS["gemini"], body).value["error"]
        assert (
            "--anthropic-upstream"
            in send(daemon, "/v1/models", None, "GET", x_api_key=KEY).value["error"]
        )
