"""The less common things that providers' messages and usage reports hold."""

import base64
import io
import random
import zipfile

import ollama
import pytest

from tests.support import rules
from tests.support.dialogue import ALL_DIALECTS, filler, png, reply, step, user
from tests.support.threads import shown

GUESTS = f"{filler(12_000)}chair TB-58 is missing\n{filler(12_000, 1)}"
NOISE = random.Random(0).randbytes(40_000)


def b64(data):
    return base64.b64encode(data).decode()


def governor(library, budget=6000):
    return library.open_context_governor("t", token_budget=budget)


def govern(library, messages, dialect, budget=6000, **options):
    prompt = governor(library, budget).govern(messages, dialect=dialect, **options)
    rules.accept(prompt, dialect, options.get("tools"))
    return prompt


def shape(value):
    if isinstance(value, dict):
        return {key: shape(child) for key, child in value.items()}
    return list(map(shape, value)) if isinstance(value, list) else type(value)


def streams(stderr):
    return {"stdout": "", "stderr": stderr, "outcome": {"type": "exit", "exit_code": 0}}


def by_server(kind, content):
    call = {"type": "server_tool_use", "id": "s1", "name": kind, "input": {}}
    result = {"type": f"{kind}_tool_result", "tool_use_id": "s1", "content": content}
    return [{"role": "assistant", "content": [call, result]}, user("And the guests?")]


FOUND = {"source": "list", "title": "Guests"}
PAGE = {"type": "document", "source": {"type": "text", "data": GUESTS}}
STRUCTURED = {
    "shell": (
        "responses",
        [
            {"type": "shell_call", "call_id": "c", "action": {"commands": ["a", "b"]}},
            {"type": "shell_call_output", "call_id": "c", "output": [streams(""), streams(GUESTS)]},
        ],
    ),
    "mcp": ("responses", [{"type": "mcp_call", "id": "m", "name": "list", "output": GUESTS}]),
    "files": ("responses", [{"type": "file_search_call", "results": [{"text": GUESTS}]}]),
    "search": (
        "anthropic",
        [user([{"type": "search_result", **FOUND, "content": [{"type": "text", "text": GUESTS}]}])],
    ),
    "bash": ("anthropic", by_server("bash_code_execution", {"stdout": GUESTS, "stderr": ""})),
    "fetch": ("anthropic", by_server("web_fetch", {"url": "u", "content": PAGE})),
    "code": (
        "gemini",
        [{"role": "model", "parts": [{"codeExecutionResult": {"output": GUESTS}}]}],
    ),
    "passages": ("bedrock", [user([{"searchResult": {**FOUND, "content": [{"text": GUESTS}]}}])]),
}


@pytest.mark.parametrize(("dialect", "messages"), STRUCTURED.values(), ids=STRUCTURED)
def test_text_inside_a_structured_result_is_shortened_in_place_and_found(
    library, dialect, messages
):
    opening = [] if messages[0].get("role") == "user" else [user("List the guests.", dialect)]
    prompt = govern(library, opening + messages, dialect)
    assert "TB-58" in governor(library).search("TB-58")[0].text
    assert "left out" in str(prompt.messages)
    if len(messages) == 1 and not opening:  # recalled text may have been added to the message
        field = prompt.messages[0]["content"]
        assert shape(messages[0]["content"][0]) in map(shape, field)
    elif messages[-1].get("role") != "user":
        assert shape(prompt.messages[-1]) == shape(messages[-1])


def test_a_json_result_of_bedrock_becomes_text_when_it_is_shortened(library):
    messages = [user("List them.", "bedrock"), *step("bedrock", "")]
    messages[-1]["content"][0]["toolResult"]["content"] = [{"json": {"rows": GUESTS.split("\n")}}]
    (block,) = govern(library, messages, "bedrock").messages[-1]["content"]
    assert list(block["toolResult"]["content"][0]) == ["text"]


def deferred(number):
    return {"name": f"tool{number}", "description": filler(280, number), "defer_loading": True}


@pytest.mark.parametrize("dialect", ["responses", "anthropic", "openai"])
def test_a_deferred_tool_is_charged_once_it_is_loaded(library, dialect):
    tools, messages = [deferred(number) for number in range(60)], [user("Hello")]
    before = governor(library, 5000).govern(messages, dialect=dialect, tools=tools)
    if dialect == "responses":
        messages += [{"type": "tool_search_output", "execution": "server", "tools": [tools[7]]}]
    elif dialect == "anthropic":
        messages += step(dialect, [{"type": "tool_reference", "tool_name": "tool7"}])
    else:
        messages += step(dialect, "ok", "tool7")
    after = governor(library, 5000).govern(messages, dialect=dialect, tools=tools)
    assert before.token_count < 2000 and after.token_count > before.token_count + 280


def docx():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("word/document.xml", f"<w:p><w:t>{filler(500)}</w:t></w:p>")
        archive.writestr("word/media/image1.png", png(9, 9, 300_000))
    return b64(file.getvalue())


def linked(kind, mime_type):
    return user([{"type": kind, kind: {"url": f"data:{mime_type};base64,{b64(NOISE)}"}}])


def bedrock_image(data):
    return user([{"image": {"format": "png", "source": {"bytes": data}}}])


PICTURE = b64(png(100, 100, 30_000))
GENERATED = {"type": "image_generation_call", "id": "g", "result": b64(png(1024, 1024, 600_000))}
SOUND = {"inline_data": {"mime_type": "audio/ogg", "data": NOISE}}
MEDIA = {
    "video": ("openai", linked("video_url", "video/webm")),
    "sound": ("openai", linked("audio_url", "audio/ogg")),
    "unknown block": ("openai", user([{"type": "inlineData", "data": PICTURE}])),
    "extra field": ("anthropic", user("Look.") | {"image": {"source": {"bytes": PICTURE}}}),
    "ollama": ("openai", user("Look.") | {"images": [PICTURE, PICTURE]}),
    "generated": ("responses", GENERATED),
    "docx": ("responses", user([{"type": "input_file", "file_data": docx()}])),
    "gemini": ("gemini", {"role": "user", "parts": [SOUND]}),
    "bedrock": ("bedrock", bedrock_image(png(100, 100, 30_000))),
    "bedrock as JSON": ("bedrock", bedrock_image(PICTURE)),
}


@pytest.mark.parametrize(("dialect", "message"), MEDIA.values(), ids=MEDIA)
def test_a_file_is_charged_as_media_and_sent_unchanged(library, dialect, message):
    prompt = governor(library).govern([message], dialect=dialect)
    assert prompt.messages == [message] and 20 < prompt.token_count < 2500


def test_base64_that_a_user_pastes_as_text_is_charged_as_text(library):
    pasted = user([{"type": "text", "text": f"data:image/png;base64,{PICTURE}"}])
    assert govern(library, [pasted], "openai", budget=100_000).token_count > 20_000


BUILT_IN = [
    {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "secret.txt"}},
    {"type": "local_shell_call", "action": {"type": "exec", "command": ["secret"], "env": {}}},
    {"type": "shell_call", "action": {"commands": ["secret"]}},
    {"type": "computer_call", "action": {"type": "type", "text": "secret"}},
]


@pytest.mark.parametrize("made", BUILT_IN, ids=lambda made: made["type"])
def test_a_built_in_call_with_no_output_is_closed_with_its_own_type(library, made):
    function, output = step("responses", "ok")
    messages = [user("Go."), function, {**made, "call_id": "b"}, output, user("Never mind.")]
    for _ in "as given", "forgotten":
        prompt = govern(library, messages, "responses")
        closers = [m["type"] for m in prompt.messages if m.get("call_id") == "b"][1:]
        assert closers == [f"{made['type']}_output"]
        governor(library).forget(prompt.recent_event_ids[2])
    assert "secret" not in shown(prompt)


@pytest.mark.parametrize("lost", ["interrupted", "the call", "the result"])
def test_what_stands_for_a_toolsets_call_or_result_names_the_toolset(library, lost):
    calling, answering = step("anthropic", [{"type": "browser_state", "tabs": []}], "list_tabs")
    for message in calling, answering:
        message["content"][0]["toolset_name"] = "browser"
    messages = [user("Go."), calling, *[answering] * (lost != "interrupted"), user("Stop.")]
    prompt = govern(library, messages, "anthropic")
    if lost != "interrupted":
        governor(library).forget(prompt.recent_event_ids[1 + (lost == "the result")])
        prompt = govern(library, messages, "anthropic")
    (result,) = prompt.messages[2]["content"]
    assert result["toolset_name"] == "browser"
    assert result.get("is_error", False) == isinstance(result["content"], str)


def test_a_forgotten_call_of_gemini_in_chat_completions_still_has_a_signature(library):
    calling, output = step("openai", "ok")
    calling["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "sealed"}}
    messages = [user("Go."), calling, output]
    governor(library).forget(govern(library, messages, "openai").recent_event_ids[1])
    (made,) = govern(library, messages, "openai").messages[1]["tool_calls"]
    assert made["extra_content"]["google"]["thought_signature"] not in ("sealed", "")


def test_a_forgotten_call_keeps_its_namespace(library):
    calling, output = step("responses", "ok")
    messages = [user("Go."), calling | {"namespace": "mcp__yard"}, output]
    governor(library).forget(govern(library, messages, "responses").recent_event_ids[1])
    assert govern(library, messages, "responses").messages[1]["namespace"] == "mcp__yard"


@pytest.mark.parametrize(
    ("dialect", "messages"),
    [
        ("anthropic", [user("Go."), {"role": "system", "output_config": {"effort": "low"}}]),
        ("responses", [user("Go."), {"type": "function_call_output", "output": "It rang."}]),
        ("gemini", [{"parts": [{"text": "No role."}]}]),
    ],
)
def test_what_an_sdks_types_allow_is_accepted_and_sent_as_it_came(library, dialect, messages):
    assert governor(library).govern(messages, dialect=dialect).messages == messages


def test_ollamas_calls_have_no_ids_and_are_paired_by_name(library):
    def calling(*names):
        calls = [{"function": {"name": name, "arguments": {"city": "Delft"}}} for name in names]
        return ollama.Message(role="assistant", tool_calls=calls)

    rain = {"role": "tool", "tool_name": "rain", "content": "Drizzle."}
    sky = user("Weather?") | {"images": [png(128, 128, 50_000)]}
    messages = [sky, calling("wind", "rain"), rain, user("And?")]
    sent = governor(library).govern(messages).messages
    assert [ollama.Message(**message).tool_name for message in sent[2:4]] == ["rain", "wind"]
    assert sent[2] == rain and "interrupted" in sent[3]["content"]


def passes(*tokens):
    each = [{"type": "message", "input_tokens": n} for n in tokens]
    return {"input_tokens": sum(tokens), "iterations": each}


CACHES = {"cache_creation_input_tokens": 3000, "cache_read_input_tokens": 1000}


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 7200, **CACHES},
        {"input_tokens": 3200, **CACHES},
        {"input_tokens": 7200, "input_tokens_details": {"cached_tokens": 1000}},
        {"input_tokens": 7200, "input_token_details": {"cache_read": 1000}},
        passes(7200, 9000, 11_000),
        {"promptTokenCount": 7200, "cachedContentTokenCount": 1000, "totalTokenCount": 9000},
        {"prompt_token_count": 7200, "tool_use_prompt_token_count": 5000},
        {"inputTokens": 3200, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 3000},
        ollama.ChatResponse(message={"role": "assistant"}, prompt_eval_count=7200),
    ],
)
def test_each_providers_usage_gives_the_size_of_one_request(library, usage):
    counted = govern(library, [user(filler(4500))], "openai").token_count
    assert governor(library).report_usage(usage) == pytest.approx(7200 / counted, rel=0.04)


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock", "openai-claude"])
def test_a_first_full_request_to_claude_fits_by_its_newest_tokenizer(library, dialect):
    form, messages = dialect.removesuffix("-claude"), []
    for number in range(18):
        messages += [user(f"Note {number}.", form), *reply(form, filler(200, number))]
    prompt = governor(library, 5000).govern([*messages, user("Go on.", form)], dialect=dialect)
    assert 1.55 * rules.size(prompt.messages) <= 5000


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_a_bad_transcript_is_named_with_its_cause_and_stores_nothing(library, dialect):
    field = "parts" if dialect == "gemini" else "content"
    messages = [user("Hello.", dialect), *reply(dialect, "Hi."), {"role": "user", field: 7}]
    with pytest.raises(ValueError, match=f"Message 2 is not valid in the {dialect} .*`{field}`"):
        governor(library).govern(messages, dialect=dialect)
    assert governor(library).status()["watermarks"]["recorded_through"] == 0


@pytest.mark.parametrize(
    ("given", "asked"), [(a, b) for a in ALL_DIALECTS for b in ("gemini", "bedrock") if a != b]
)
def test_another_providers_transcript_is_refused(library, given, asked):
    with pytest.raises(ValueError, match="`dialect` names its format"):
        governor(library).govern([user("Go.", given), *step(given, "ok")], dialect=asked)
