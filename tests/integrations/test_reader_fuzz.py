"""No file crashes an import, and what a file gives once it does not give again.

For a long run: HYPOTHESIS_PROFILE=long pytest tests/integrations/test_reader_fuzz.py
"""

import copy
import io
import itertools
import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.hosts import HOSTS_WITH_HOOKS
from library_of_context.integrations.hosts import hooks
from library_of_context.integrations.importers.importer import Importer
from library_of_context.integrations.importers.reading import turns_in
from library_of_context.model.errors import InputError
from library_of_context.model.projects import PROJECT_USER
from library_of_context.text.redaction import redacted
from tests.integrations import samples
from tests.support import dialogue

WORDS = [
    *("type", "role", "content", "text", "message", "messages", "payload", "mapping", "id"),
    *("sessionId", "agentId", "isSidechain", "timestamp", "tool_calls", "output", "input"),
    *("user", "assistant", "tool", "system", "tool_use", "tool_result", "function_call", "root"),
    *("response_item", "agent_message", "call_id", "parts", "image", "document", "source", "data"),
    *("$rewindTo", "$patch", "removeIds", "gemini", "result", "parent_message_uuid", "attachments"),
    *("", " ", "\0", "\ud83e", "x" * 600, samples.TOKEN, "0001-01-01", "9999-12-31T23:59-23:59"),
    *('{"a": "\\ud83e"}', '{"a": 1e999}', "[" * 3000, '{"a":' * 900 + "1" + "}" * 900),
]
words = st.sampled_from(WORDS)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | words | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=6,
)
SEEDS = [
    samples.CLAUDE,
    samples.CODEX,
    samples.CHATGPT,
    samples.GEMINI,
    samples.COPILOT,
    [samples.OPENCODE],
    [samples.CLAUDE_AI],
    *([dialogue.user("Go."), *dialogue.step(name, "ok", a=1)] for name in dialogue.DIALECTS),
    [{"system": "Be brief.", "messages": [dialogue.user("Go.") | {"timestamp": samples.WHEN}]}],
]
_collections = itertools.count()


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def changed(draw, seeds):
    records = copy.deepcopy(draw(st.sampled_from(seeds)))
    for _ in range(draw(st.integers(1, 4))):
        some = [*places(records)]
        holder, key = some[draw(st.integers(0, len(some) - 1))]
        if isinstance(holder, dict) and draw(st.booleans()):
            holder[draw(words)] = holder.pop(key) if draw(st.booleans()) else draw(values)
        else:
            holder[key] = draw(values)
    return records


@pytest.fixture
def link(database):
    with samples.link_to(database) as link:
        yield link


def apart(link):
    """Calls to a collection of their own."""
    collection = f"c{next(_collections)}"
    return lambda op: link.call(replace(op, collection=collection))


def check(link, path):
    call = apart(link)
    first, second = (Importer(call, len, project_user=PROJECT_USER) for _ in range(2))
    first.add(path)
    second.add(path)
    assert second.tally.new_events == 0
    assert second.tally.duplicates == first.tally.new_events + first.tally.duplicates
    call(ops.Brief(session_id="s"))
    with suppress(InputError):
        assert all(text.strip() for _, text, _ in turns_in(path))


@given(records=changed(SEEDS) | st.lists(values), as_lines=st.booleans())
def test_no_json_shape_crashes_an_import(link, tmp_path, records, as_lines):
    text = "\n".join(map(json.dumps, records)) if as_lines else json.dumps(records)
    check(link, samples.saved(tmp_path / "any.json", text))


@given(records=changed([samples.EXPORT]))
def test_no_change_to_an_export_crashes_an_import(link, tmp_path, records):
    check(link, samples.saved(tmp_path / "export.jsonl", "\n".join(map(json.dumps, records))))


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("conversations.json"), json.dumps(samples.CHATGPT), 8)
    return buffer.getvalue()


FILES = [("a.zip", zipped()), *(("a.jsonl", samples.jsonl(seed).encode()) for seed in SEEDS[:2])]


@given(file=st.sampled_from(FILES), data=st.data())
def test_no_damaged_file_crashes_an_import(link, tmp_path, file, data):
    name, content = file
    for _ in range(data.draw(st.integers(1, 3))):
        at, patch = data.draw(st.integers(0, len(content))), data.draw(st.binary(max_size=4))
        content = content[:at] + patch + content[at + (len(patch) or 40) :]
    check(link, samples.saved(tmp_path / name, content))


HOOK_EVENTS = [
    [{"session_id": "s", "hook_event_name": name, **fields}]
    for name, fields in {
        "SessionStart": {"source": "compact"},
        "UserPromptSubmit": {"prompt": "Where is the boat?"},
        "SubagentStop": {"agent_id": "a", "last_assistant_message": "Here."},
        "PostToolUse": {"tool_use_id": "t", "tool_name": "Bash", "tool_input": {"a": "b"}}
        | {"tool_response": {"stdout": "ok"}},
    }.items()
]


@given(host=st.sampled_from(HOSTS_WITH_HOOKS), events=changed(HOOK_EVENTS))
def test_no_event_crashes_a_hook(link, host, events):
    with suppress(InputError):
        if isinstance(events[0], dict):
            hooks.answer(host, events[0], apart(link), user_id=PROJECT_USER)


PIECES = [
    *('"', "\\", "\n", "\r", "\t", " ", "é", "@", ":", "=", "-", ".", "n", "pm_", "k_live_", "sk-"),
    *("Bearer ", "://", "eyJ", "SecretAccessKey", "Ab1" * 14, samples.TOKEN),
    *("password", "API_KEY=", "--token ", "'", ","),
    *("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"),
]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), max_size=3))
def test_redaction_leaves_json_text_valid(strings):
    cleaned = json.loads(redacted(json.dumps(strings)))
    assert len(cleaned) == len(strings)
    assert not any(samples.TOKEN in text for text in cleaned)
