"""Tool loops through the Gemini and Bedrock SDKs, against the strict provider."""

import base64
import os

import pytest

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}

import boto3
from google import genai
from google.genai import types

from tests.support import rules
from tests.support.dialogue import call, filler, png, user
from tests.support.provider import Provider, Says

BUDGET, STEPS = 5000, 30
TASK = "Read the depot logs."
PICTURE = png(64, 64, 3000)
CACHE_POINT = {"cachePoint": {"type": "default"}}


@pytest.fixture
def provider():
    script = [Says("", [call("read_log", number=n)], "Next.") for n in range(STEPS)]
    steps = iter([*script, Says(calls=[call("search_history", subject="valve")]), Says("Stuck.")])
    with Provider(lambda _: next(steps), window=BUDGET) as provider:
        yield provider


@pytest.fixture
def thread(library):
    thread = library.open_context_governor("depot", token_budget=BUDGET)
    thread.protect("Never open the hatch.")
    return thread


def read_log(number):
    return filler(300, number) + "valve K-19 is stuck" * (number == 1)


def assert_governed(provider, thread):
    assert not provider.refusals and len(provider.seen) == STEPS + 2
    for seen in provider.seen:
        said = rules.text_of([seen.system, seen.messages])
        assert TASK in said and "Be brief." in said and "Never open the hatch." in said
    sizes = [seen.tokens for seen in provider.seen]
    assert sizes != sorted(sizes), "a cut"
    assert "K-19" in rules.text_of(provider.seen[-1].messages[-1])
    assert sum("K-19" in match.text for match in thread.search("valve")) == 1
    assert sum(seen.cached for seen in provider.seen) > 0.6 * sum(sizes), "the cache"
    assert thread.status()["watermarks"]["recorded_through"] == 2 * STEPS + 5, "each is stored once"


def test_a_gemini_loop_keeps_its_signatures_and_its_bytes(provider, thread):
    client = genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": provider.url})
    tools = thread.history_tools("gemini")
    contents = [TASK, types.Part.from_bytes(data=PICTURE, mime_type="image/png")]
    while True:
        prompt = thread.govern(contents, dialect="gemini", system="Be brief.", tools=tools)
        config = types.GenerateContentConfig(system_instruction=prompt.system, tools=tools)
        got = client.models.generate_content(model="m", contents=prompt.messages, config=config)
        contents.append(got.candidates[0].content)
        thread.record_reply(prompt, contents[-1:], dialect="gemini", usage=got.usage_metadata)
        if not got.function_calls:
            break
        (made,) = got.function_calls
        answer = thread.answer(made, dialect="gemini") or types.Part.from_function_response(
            name=made.name, response={"result": read_log(**made.args)}
        )
        contents.append(answer)
    assert_governed(provider, thread)
    sent = provider.seen[0].messages[0]["parts"][-1]["inlineData"]["data"]
    assert base64.urlsafe_b64decode(sent) == PICTURE


@pytest.mark.parametrize(
    "system",
    [
        ["Be brief.", "Be kind."],
        ["Be brief.", types.Part(text="Be kind.")],
        types.Part(text="Be brief.\nBe kind."),
        {"text": "Be brief.\nBe kind."},
        types.Content(parts=[types.Part(text="Be brief."), types.Part(text="Be kind.")]),
    ],
)
def test_geminis_system_text_may_have_any_form_that_its_sdk_takes(provider, thread, system):
    client = genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": provider.url})
    prompt = thread.govern(TASK, dialect="gemini", system=system)
    config = {"system_instruction": prompt.system}
    client.models.generate_content(model="m", contents=prompt.messages, config=config)
    (seen,) = provider.seen
    assert rules.text_of(seen.system) == "Be brief.\nBe kind.\nNever open the hatch."
    assert seen.tokens <= prompt.token_count


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock"])
def test_a_list_of_strings_is_no_system_text_elsewhere(thread, dialect):
    with pytest.raises(ValueError, match="`system` must be"):
        thread.govern([user(TASK, dialect)], dialect=dialect, system=["Be brief."])


def test_a_bedrock_loop_keeps_its_reasoning_its_cache_point_and_its_bytes(provider, thread):
    client = boto3.Session("dummy", "dummy", region_name="us-east-1").client(
        "bedrock-runtime", endpoint_url=provider.url
    )
    provider.rate, tools = 1.55, thread.history_tools("bedrock")
    image = {"image": {"format": "png", "source": {"bytes": PICTURE}}}
    messages = [{"role": "user", "content": [{"text": TASK}, image]}]
    while True:
        marked = [
            *messages[:-1],
            {"role": "user", "content": [*messages[-1]["content"], CACHE_POINT]},
        ]
        system = [{"text": "Be brief."}, CACHE_POINT]
        prompt = thread.govern(marked, dialect="bedrock", system=system, tools=tools)
        got = client.converse(
            modelId="m", messages=prompt.messages, system=prompt.system, toolConfig={"tools": tools}
        )
        messages.append(got["output"]["message"])
        thread.record_reply(prompt, messages[-1:], dialect="bedrock", usage=got["usage"])
        if got["stopReason"] != "tool_use":
            break
        made = messages[-1]["content"][-1]["toolUse"]
        answer = thread.answer(made, dialect="bedrock") or {
            "toolResult": {
                "toolUseId": made["toolUseId"],
                "content": [{"json": {"log": read_log(**made["input"])}}],
            }
        }
        messages.append({"role": "user", "content": [answer]})
    assert_governed(provider, thread)
    assert "reasoningContent" in provider.seen[2].messages[-2]["content"][0]
    (sent,) = (block for block in provider.seen[0].messages[0]["content"] if "image" in block)
    assert base64.b64decode(sent["image"]["source"]["bytes"]) == PICTURE
