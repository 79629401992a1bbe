"""Azure's and Gemini's paths, and the providers' own compactions."""

import anthropic
import openai
import pytest
from google.genai import errors
from yarl import URL

from library_of_context.protocols.proxy.relay import upstream_path
from tests.protocols.test_proxy import (
    KEY,
    PATHS,
    daemon,
    events,
    gemini_client,
    long_run,
    provider,
    running,
    send,
)
from tests.support import rules
from tests.support.dialogue import reply, user
from tests.support.programs import eventually
from tests.support.provider import Says

__all__ = ["daemon", "provider", "running"]


def headers(daemon, session, budget=4000):
    ours = {"Token": daemon.token, "Session": session, "Budget": str(budget)}
    return {f"X-Library-{name}": value for name, value in ours.items()}


@pytest.mark.parametrize(
    ("upstream", "asked", "sent"),
    [
        ("", "/openai/deployments/d/chat/completions", "/openai/deployments/d/chat/completions"),
        ("/openai", "/openai/responses", "/openai/responses"),
        ("/openai/v1", "/openai/v1/responses", "/openai/v1/responses"),
        ("/openai/v1", "/v1/responses", "/openai/v1/responses"),
        ("/openai", "/v1/deployments/d/chat/completions", "/openai/deployments/d/chat/completions"),
        ("/team", "/openai/responses", "/team/openai/responses"),
    ],
)
def test_azure_is_reached_by_any_of_its_base_urls(upstream, asked, sent):
    assert upstream_path("openai", URL(f"https://azure.test{upstream}"), asked) == sent


@pytest.mark.parametrize(
    ("path", "dialect"),
    [
        ("/v1/deployments/d/chat/completions?api-version=1", "openai"),
        ("/openai/v1/chat/completions", "openai"),
        ("/openai/responses?api-version=1", "responses"),
        ("/v1/models/m:generateContent", "gemini"),
        ("/v1beta1/projects/p/locations/l/publishers/google/models/m:generateContent", "gemini"),
        ("/v1beta/models/m:streamGenerateContent", "gemini"),
    ],
)
def test_each_path_to_a_model_is_governed_and_its_reply_stored(daemon, provider, path, dialect):
    provider.window, session = 4000, str(abs(hash(path)))
    assert send(daemon, path, long_run(dialect), **headers(daemon, session)).status == 200
    assert provider.seen[0].path.endswith(path) and not provider.refusals
    eventually(lambda: events(daemon, session) == 62)
    assert daemon.request("POST", path, long_run(dialect)).status == 401


def test_a_deployments_name_tells_the_family(daemon, provider):
    path, body = "/openai/deployments/claude-sonnet-5/chat/completions", long_run("openai")
    provider.rate, provider.window = 1.55, 10_000
    assert send(daemon, path, body, **headers(daemon, "deployed", 10_000)).status == 200
    assert not provider.refusals


def test_geminis_short_forms_take_protected_text_and_a_count_holds_nothing_forgotten(
    daemon, provider
):
    ours = headers(daemon, "short")
    daemon.post("/context/protect", session_id="short", content="Mind the step.")
    asked = {"contents": {"parts": {"text": "My pin is 4471."}}}
    send(daemon, PATHS["gemini"], asked, **ours)
    send(
        daemon, PATHS["gemini"], asked | {"system_instruction": {"parts": {"text": "Hi."}}}, **ours
    )
    first, second = (seen.body for seen in provider.seen)
    assert first["systemInstruction"] == {"parts": [{"text": "Mind the step."}]}
    assert rules.text_of(second["system_instruction"]) == "Hi.\nMind the step."

    (match,) = daemon.post("/context/search", session_id="short", subject="4471")["matches"]
    daemon.post("/context/forget", session_id="short", event_id=match["event_id"])
    for body in asked, {"generateContentRequest": asked}:
        send(daemon, "/v1beta/models/m:countTokens", body, **ours)
        assert "[forgotten]" in str(provider.seen[-1].body)


def test_googles_sdk_shows_why_a_request_cannot_be_governed(daemon, provider):
    client, config = gemini_client(daemon, headers(daemon, "cached")), {"cached_content": "c1"}
    with pytest.raises(errors.ClientError, match="cachedContent"):
        client.models.generate_content(model="m", contents="Hi.", config=config)
    assert not provider.seen


def test_openais_compaction_fits_and_the_thread_goes_on_from_its_output(daemon, provider):
    provider.window, messages = 4000, long_run("responses")["input"]
    client = openai.OpenAI(
        base_url=f"{daemon.url}/v1", api_key=KEY, default_headers=headers(daemon, "compact")
    )
    messages += client.responses.create(model="m", input=messages).output
    eventually(lambda: events(daemon, "compact") == 62)
    output = client.responses.compact(model="m", input=messages).output
    turn, compaction = (str(seen.messages).count("'function_call'") for seen in provider.seen)
    assert compaction > 3 * turn, "it may fill the budget, and so holds many more of the steps"
    client.responses.create(model="m", input=[*output, user("Go on.")])
    assert not provider.refusals and "sealed" in str(provider.seen[-1].messages)
    eventually(lambda: events(daemon, "compact") == 65)  # nothing of ours is stored as the user's


def test_anthropics_compaction_fits_and_its_block_opens_each_later_request(daemon, provider):
    block = {"type": "compaction", "content": "Thirty depots are done.", "signature": "sealed"}
    summary = Says(items=[{"role": "assistant", "content": [block]}])
    provider.window = 4000
    provider.model = lambda seen: summary if "compaction" in seen.body else Says("Done.")
    options = {"api_key": KEY, "default_headers": headers(daemon, "summed")}
    create = anthropic.Anthropic(base_url=daemon.url, **options).beta.messages.create
    asked = {"model": "claude-opus-5-5", "max_tokens": 99}
    messages = [*long_run("anthropic")["messages"], *reply("anthropic", "Done.")]
    got = create(**asked, messages=messages, compaction={"type": "summarize"})
    create(**asked, messages=[{"role": "assistant", "content": got.content}, user("Row 7 3?")])
    assert not provider.refusals and provider.seen[-1].messages[0]["content"] == [block]
    found = daemon.post("/context/search", session_id="summed", subject="row")["matches"]
    assert found and not any(match["abandoned"] for match in found)
