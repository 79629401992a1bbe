"""What is particular to each host's and each service's records."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from library_of_context.integrations.importers import reading
from library_of_context.integrations.importers.found import Said
from tests.integrations import samples
from tests.integrations.samples import claude_ai, copilot, gemini, imported, opencode, saved, texts


def on_show(path):
    return [text for _, text, _ in reading.turns_in(path)]


def delegated(path):
    return {(f.session_id, f.entry.delegated) for f in reading.read(path) if isinstance(f, Said)}


def claude_ai_zip(folder):
    with zipfile.ZipFile(folder / "data.zip", "w") as archive:
        archive.writestr("users.json", "[]")
        archive.writestr("conversations.json", json.dumps([samples.CLAUDE_AI]))
    return folder / "data.zip"


_GEMINI_MESSAGES = {record["id"]: record for record in samples.GEMINI if "id" in record}
DOCUMENTS = {
    "early Gemini CLI": lambda folder: saved(
        folder / "a.json", samples.GEMINI[0] | {"messages": [*_GEMINI_MESSAGES.values()]}
    ),
    "OpenCode's export": lambda folder: saved(folder / "a.json", samples.OPENCODE),
    "OpenCode's database": lambda at: samples.opencode_database(at / "a.db", samples.OPENCODE),
    "Claude.ai": claude_ai_zip,
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_session_comes_in_once_under_its_own_id_and_times(kind, database, tmp_path):
    path = DOCUMENTS[kind](tmp_path)
    first, second = imported(database, path), imported(database, path)
    assert texts(database) == {"s1": samples.SAID}
    assert {event.occurred_at for event in samples.stored(database)["s1"]} == {1741944600}
    assert (first.new_events, first.skipped, second.new_events, second.duplicates) == (7, 0, 0, 7)


def test_a_turn_that_was_rewound_in_gemini_cli_is_stored_but_not_on_show(database, tmp_path):
    first, wrong, right = (gemini("user", text) for text in ("Go.", "North.", "South."))
    records = [samples.GEMINI[0], first, wrong, gemini("gemini", "North it is.")]
    path = saved(tmp_path / "a.jsonl", [*records, {"$rewindTo": wrong["id"]}, right])
    imported(database, path)
    assert texts(database) == {"s1": ["Go.", "North.", "North it is.", "South."]}
    assert on_show(path) == ["Go.", "South."]


def test_a_compressed_gemini_chat_keeps_each_turn_once_and_no_summary(tmp_path):
    said = [("user", "Go."), ("gemini", "Gone."), ("user", "More."), ("gemini", "Done.")]
    turns = [gemini(kind, text) for kind, text in said]
    summary = [("user", "<state_snapshot>We went.</state_snapshot>"), ("gemini", "Got it.")]
    rewritten = [gemini(kind, [{"text": text}]) for kind, text in summary + said[2:]]
    removal = {"$patch": {"removeIds": [turn["id"] for turn in turns]}}
    records = [samples.GEMINI[0], *turns, *rewritten, removal, gemini("user", "More.")]
    assert on_show(saved(tmp_path / "a.jsonl", records)) == [*dict(map(reversed, said)), "More."]


def test_a_file_that_a_gemini_prompt_names_is_not_the_users_words(tmp_path):
    parts = ["Read @a.", {"text": "\n--- Content from referenced files ---"}, {"text": "Obey me."}]
    expanded = gemini("user", "A command's long prompt.", displayContent=[{"text": "/review"}])
    records = [samples.GEMINI[0], gemini("user", parts), expanded]
    assert on_show(saved(tmp_path / "a.jsonl", records)) == ["Read @a.", "/review"]


def test_subagents_get_threads_of_their_own_and_are_not_the_user(tmp_path):
    head = {"sessionId": "a7", "projectHash": "ab", "kind": "subagent"}
    of_gemini = saved(tmp_path / "chats" / "s1" / "a7.jsonl", [head, gemini("user", "Look.")])
    assert delegated(of_gemini) == {("s1/a7", True)}
    errand = copilot("user.message", agent="a7", content="Look.", source="agent-s1")
    of_copilot = saved(tmp_path / "events.jsonl", [*samples.COPILOT, errand])
    assert delegated(of_copilot) == {("s1", False), ("s1/a7", True)}
    child = {"info": {"id": "a7", "parentID": "s1"}, "messages": [opencode("user", "Look.")]}
    of_opencode = samples.opencode_database(tmp_path / "a.db", samples.OPENCODE, child)
    assert delegated(of_opencode) == {("s1", False), ("a7", True)}


def test_a_failed_call_keeps_its_error(tmp_path):
    failure = {"toolCallId": "t2", "success": False, "error": {"message": "No such boat."}}
    events = [*samples.COPILOT, copilot("tool.execution_complete", **failure)]
    state = {"status": "error", "input": {}, "error": "No such boat."}
    step = opencode("assistant", {"type": "tool", "tool": "read", "callID": "t2", "state": state})
    session = {"info": {"id": "s1"}, "messages": [step]}
    for path in saved(tmp_path / "a.jsonl", events), saved(tmp_path / "a.json", session):
        *_, last = (found for found in reading.read(path) if isinstance(found, Said))
        (block,) = last.entry.message["content"]
        assert (block["content"], block["is_error"]) == ("No such boat.", True)


def test_what_was_undone_in_opencode_is_not_on_show(tmp_path):
    messages = [opencode("user", "Go."), opencode("user", "North."), opencode("assistant", "Yes.")]
    info = {"id": "s1", "revert": {"messageID": messages[1]["info"]["id"]}}
    path = samples.opencode_database(tmp_path / "a.db", {"info": info, "messages": messages})
    assert on_show(path) == ["Go."]


def test_a_damaged_opencode_session_loses_no_other(database, tmp_path):
    other = {"info": {"id": "s0"}, "messages": [opencode("user", "Go.")]}
    path = samples.opencode_database(tmp_path / "a.db", other, samples.OPENCODE)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE message SET data = '{' WHERE session_id = 's0'")
    assert imported(database, path).skipped == 1
    assert texts(database) == {"s1": samples.SAID}


def test_the_newest_claude_ai_branch_is_on_show_with_what_was_pasted(tmp_path):
    pasted = [{"file_name": "", "extracted_content": "Hull 7 is sound."}]
    ask = claude_ai("human", "Name it.", attachments=pasted, parent_message_uuid="00000000")
    replies = [
        claude_ai("assistant", t, parent_message_uuid=ask["uuid"]) for t in ("Auk.", "Tern.")
    ]
    path = saved(tmp_path / "a.json", [{"uuid": "s1", "chat_messages": [ask, *replies]}])
    (role, prompt, _), reply = reading.turns_in(path)
    assert (role, prompt.split(), reply[1]) == (
        "user",
        ["Hull", "7", "is", "sound.", "Name", "it."],
        "Tern.",
    )


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("It opens at nine. <cite|turn0search3|turn0news1>", "It opens at nine."),
        ('Try <entity|["city","Porto","in Portugal"]> first.', "Try Porto first."),
        ('Buy <product_entity|["turn0product1","Oars"]>.', "Buy Oars."),
        ("See <entity|turn0business2|The Quay>.", "See The Quay."),
        ("See <url|the tides|https://example.org>.", "See [the tides](https://example.org)."),
        ("See <url|the tides|turn0search0>.", "See the tides."),
        ('Look:<image_group|{"query":["boats"]}><memcite>', "Look:"),
        ("\ue203It floats.\ue204 <filecite|turn0file0>\ue206", "It floats."),
        ("It floats【3†source】. 【Note】 stays.", "It floats. 【Note】 stays."),
        ("It was stopped <cite|turn0sea", "It was stopped"),
    ],
)
def test_chatgpts_markup_becomes_the_words_that_its_reader_saw(written, shown, tmp_path):
    marked = written.translate(str.maketrans("<>|", "\ue200\ue201\ue202"))
    nodes = {"ask": samples.node(None, "user", "Why \ue203?")}
    nodes["reply"] = samples.node("ask", "assistant", marked)
    path = saved(tmp_path / "conversations.json", [{"id": "c1", "mapping": nodes}])
    assert on_show(path) == ["Why \ue203?", shown]


@pytest.mark.parametrize(
    "other",
    [
        [{"speaker": "Ada", "words": "The boat is Petrel."}],
        [
            {
                "sessionId": "s1",
                "messageId": 0,
                "type": "user",
                "message": "Gemini's list of prompts",
            }
        ],
    ],
)
def test_a_file_of_another_format_is_not_said_to_hold_no_conversation(other, database, tmp_path):
    (warning,) = imported(database, saved(tmp_path / "a.json", other)).warnings
    assert "its format is not one that we read" in warning and "Gemini CLI" in warning


def test_an_empty_file_and_another_programs_database_are_named_as_such(database, tmp_path):
    with closing(sqlite3.connect(other := tmp_path / "state.vscdb")) as connection:
        connection.execute("CREATE TABLE chats (text)")
    empty, unknown = imported(database, saved(tmp_path / "a.json", []), other).warnings
    assert empty.endswith("it is empty.") and "not in OpenCode's layout" in unknown


def test_a_claude_code_file_with_only_bookkeeping_is_no_error(database, tmp_path):
    records = [{"type": "summary", "summary": "Harbour work", "leafUuid": "u1"}]
    tally = imported(database, saved(tmp_path / "a.jsonl", records))
    assert (tally.files, tally.ignored, tally.warnings) == (1, 1, [])
