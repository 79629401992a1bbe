import bz2
import codecs
import gzip
import json
import lzma
import time
import zipfile
from datetime import datetime

import pytest

from library_of_context.integrations.importers import files
from library_of_context.integrations.importers.compression import zstd
from library_of_context.integrations.importers.importer import files_under
from library_of_context.integrations.importers.reading import turns_in
from library_of_context.model.errors import InputError
from tests.integrations import samples
from tests.integrations.samples import TOKEN, claude, claude_step, imported, saved, stored, texts
from tests.support import dialogue
from tests.support.programs import cli, cli_json, stored_bytes

CHAT = [dialogue.user("The café opens at nine."), {"role": "assistant", "content": "Noted."}]


@pytest.mark.parametrize("host", samples.LOGS)
def test_a_transcript_comes_in_once_under_its_own_id_and_times(host, database, tmp_path):
    path = saved(tmp_path / "any name.jsonl", samples.LOGS[host])
    first, second = imported(database, path), imported(database, path)
    assert texts(database) == {"s1": samples.SAID}
    assert {event.occurred_at for event in stored(database)["s1"]} == {1741944600}
    assert (first.threads, first.new_events, first.duplicates, first.skipped) == (1, 7, 0, 0)
    assert (second.new_events, second.duplicates) == (0, 7)


@pytest.mark.parametrize("host", samples.LOGS)
def test_a_half_written_last_line_waits_for_the_next_import(host, database, tmp_path):
    whole = samples.jsonl(samples.LOGS[host])
    tally = imported(database, saved(tmp_path / "a.jsonl", whole[:-9]))
    assert (tally.new_events, tally.skipped) == (6, 1)
    assert imported(database, saved(tmp_path / "a.jsonl", whole)).new_events == 1


def test_subagents_get_threads_of_their_own(database, tmp_path):
    records = [
        claude("user", "Main."),
        claude("user", "New kind.", isSidechain=True, agentId="a7"),
        claude("user", "Old kind.", isSidechain=True, uuid="first", parentUuid=None),
        claude("assistant", "Its reply.", isSidechain=True, parentUuid="first"),
    ]
    imported(database, saved(tmp_path / "a.jsonl", records))
    assert texts(database) == {
        "s1": ["Main."],
        "s1/a7": ["New kind."],
        "s1/first": ["Old kind.", "Its reply."],
    }


def test_only_what_the_user_typed_counts_as_said(database, tmp_path):
    recalled = "<recalled>The boat is Petrel.</recalled>"
    records = [
        claude("user", f"<system-reminder>{recalled}</system-reminder>"),
        claude("user", "A summary.", isCompactSummary=True),
        claude("user", "<command-name>/fix</command-name><command-args>it</command-args>"),
        {"type": "attachment", "attachment": {"type": "hook_success", "content": recalled}},
        {"sessionId": "s1", "attachment": {"type": "queued_command", "prompt": "And this."}},
        typed := claude("user", "<system-reminder> and <recalled> are tags?"),
        typed,
    ]
    imported(database, saved(tmp_path / "a.jsonl", records))
    assert texts(database) == {"s1": ["/fix it", "And this.", typed["message"]["content"]]}


def test_a_result_of_our_own_tool_is_not_indexed_though_a_batch_parts_it_from_its_call(
    database, tmp_path
):
    step = claude_step("t", "mcp__library-of-context__library_consult", {}, "The boat is Petrel.")
    imported(
        database, saved(tmp_path / "a.jsonl", [claude("user", "go") for _ in range(199)] + step)
    )
    assert "Petrel" not in str(texts(database))


def test_calls_that_share_an_id_are_both_kept(database, tmp_path):
    steps = [*samples.codex_step("0", "run", {}, "one"), *samples.codex_step("0", "run", {}, "two")]
    path = saved(tmp_path / "a.jsonl", [samples.CODEX[0], *steps])
    assert imported(database, path, path).new_events == 4


@pytest.mark.parametrize("zipped", [False, True])
def test_an_abandoned_chatgpt_branch_is_stored_but_not_sent(
    zipped, database, tmp_path, open_library
):
    path = saved(tmp_path / "conversations.json", samples.CHATGPT)
    if zipped:
        with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, "data/conversations-000.json")
        path = tmp_path / "export.zip"
    assert imported(database, path, path).new_events == 3
    thread = open_library().open_context_governor("c1")
    sent = [message["content"] for message in thread.build_prompt().messages]
    assert sent == ["Name my boat.", "Call the boat Petrel."]
    assert thread.search("Albatross")[0].abandoned


@pytest.mark.parametrize("dialect", dialogue.DIALECTS)
@pytest.mark.parametrize("form", ["list.json", "body.json", "lines.jsonl", "lines.json"])
def test_a_plain_list_keeps_its_dialect(dialect, form, database, tmp_path):
    messages = [dialogue.user("Go."), *dialogue.step(dialect, "ok", a=1)]
    content = {"list": messages, "body": {"messages": messages}, "lines": samples.jsonl(messages)}
    imported(database, saved(tmp_path / form, content[form.split(".")[0]]))
    (events,) = stored(database).values()
    assert [(e.dialect, e.native) for e in events] == [(dialect, m) for m in messages]


def test_different_lists_of_one_name_stay_apart_and_a_grown_one_goes_on(database, tmp_path):
    imported(database, saved(tmp_path / "a/chat.json", CHAT), saved(tmp_path / "b/chat.json", CHAT))
    imported(database, saved(tmp_path / "a/chat.json", CHAT * 2))
    imported(database, saved(tmp_path / "b/chat.json", [dialogue.user("Another chat.")]))
    assert sorted(map(len, texts(database).values())) == [1, 2, 4]


def test_conversations_put_in_one_thread_lose_no_turn_that_they_share(database, tmp_path):
    paths = [saved(tmp_path / name, CHAT) for name in ("monday.json", "tuesday.json")]
    assert [imported(database, p, session_id="x").new_events for p in paths * 2] == [2, 2, 0, 0]


def test_each_listed_conversation_is_a_thread(database, tmp_path):
    assert imported(database, saved(tmp_path / "a.jsonl", [{"messages": CHAT}] * 2)).threads == 2


@pytest.mark.parametrize("name", ["mon café.JSON", "mon café.jsonl"])
def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(name, database, tmp_path):
    text = saved(tmp_path / name, CHAT).read_text("utf-8").replace("\n", "\r\n \r\n")
    tally = imported(database, saved(tmp_path / name, f"\ufeff\r\n{text}"), session_id="x")
    assert texts(database) == {"x": ["The café opens at nine.", "Noted."]}
    assert not tally.warnings


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_another_encoding_is_refused_and_not_misread(encoding, name, database, tmp_path):
    tally = imported(database, saved(tmp_path / name, samples.jsonl(CHAT[:1]).encode(encoding)))
    assert tally.new_events == 0
    assert "UTF-8" in tally.warnings[0]


def test_a_bad_record_loses_no_other_and_is_not_quoted(database, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_MESSAGE_BYTES", 20_000)
    bad = [
        "marzipan",
        "7",
        "[" * 5000,
        json.dumps(dialogue.user("marzipan" * 10_000)),
        json.dumps({"role": "marzipan", "content": "x"}),
        json.dumps(dialogue.user("marzipan") | {"timestamp": "01/02/2024"}),
        '{"role": "user", "content": "x", "n": NaN}',
    ]
    good = json.dumps(dialogue.user("cut \ud83e here\0"))
    tally = imported(database, saved(tmp_path / "a.jsonl", "\n".join([*bad, good])), session_id="x")
    assert texts(database) == {"x": ["cut \ufffd here\0"]}
    assert tally.skipped == len(bad)
    assert "marzipan" not in str(tally.warnings)


@pytest.mark.parametrize("packing", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_bomb_is_refused_unopened(packing, database, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", packing) as archive:
        archive.writestr("conversations.json", b" " * 2**23)
    assert "unzip it first" in imported(database, tmp_path / "a.zip").warnings[0]


def test_a_folder_is_imported_past_its_bad_files(database, tmp_path):
    saved(tmp_path / "in/a.json", "{")
    saved(tmp_path / "in/b.zip", "not a zip")
    saved(tmp_path / "in/c.json", {"theme": "dark"})
    saved(tmp_path / "in/deep/d.jsonl", samples.CODEX)
    done = cli("--db", database, "import", tmp_path / "in")
    tally = json.loads(done.stdout)
    assert (tally["files"], tally["skipped_files"], tally["new_events"]) == (1, 3, 7)
    assert all(name in done.stderr for name in ("a.json", "b.zip", "c.json"))
    assert "`role`" in cli("--db", database, "import", tmp_path / "in/c.json", status=1).stderr


@pytest.mark.parametrize("whole_thread", [False, True])
def test_a_second_import_does_not_revive_what_was_forgotten(
    whole_thread, database, tmp_path, open_library
):
    imported(database, path := saved(tmp_path / "a.jsonl", samples.CLAUDE))
    with open_library() as library:
        thread = library.open_context_governor("s1")
        for match in thread.search("Petrel"):
            library.forget_thread("s1") if whole_thread else thread.forget(match.event_id)
    assert imported(database, path).new_events == 0
    assert b"Petrel" not in stored_bytes(database)


def test_credentials_are_replaced_unless_they_are_to_be_kept(database, tmp_path):
    messages = [dialogue.user(TOKEN) | {"name": TOKEN}, *dialogue.step("openai", TOKEN, a=TOKEN)]
    imported(database, path := saved(tmp_path / "a.json", messages))
    assert TOKEN.encode() not in stored_bytes(database)
    imported(database, path, keep_secrets=True)
    assert TOKEN.encode() in stored_bytes(database)


def test_our_own_export_comes_back_as_it_was(database, library, tmp_path):
    library.open_context_governor("s").protect(f"Use {TOKEN}.")
    library.shelve("A note.")
    library.close()
    export = saved(
        tmp_path / "a.jsonl", codecs.BOM_UTF8 + cli("--db", database, "export").stdout.encode()
    )
    tally = cli_json("--db", copy := tmp_path / "copy.sqlite", "import", export)
    assert (tally["new_events"], tally["new_books"]) == (1, 1)
    assert stored(copy)["s"][0].protected
    assert texts(copy) == texts(database)
    assert imported(copy, export).duplicates == 1


@pytest.mark.parametrize(
    "change",
    [
        {"event_id": ""},
        {"fingerprint": 2**63},
        {"occurred_at": 1e30},
        {"dialect": "x"},
        {"native": {}},
    ],
)
def test_an_export_with_an_impossible_event_is_refused(change, database, tmp_path):
    header, line, end = samples.EXPORT
    path = saved(tmp_path / "a.jsonl", [header, line | {"event": line["event"] | change}, end])
    tally = imported(database, path)
    assert (tally.skipped_files, tally.new_events) == (1, 0)


def test_an_export_whose_state_names_missing_events_keeps_its_events(database, tmp_path):
    *start, end = samples.EXPORT
    path = saved(tmp_path / "a.jsonl", [*start, end | {"state": {"abandoned": [[1, 10**15]]}}])
    assert imported(database, path).new_events == 1


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_turns_in_gives_the_text_on_show(tmp_path, in_tokyo):
    when = "2025-03-14T18:30:00.500000+09:00"
    assert [*turns_in(saved(tmp_path / "a.json", samples.CHATGPT))] == [
        ("user", "Name my boat.", when),
        ("assistant", "Call the boat Petrel.", when),
    ]
    with pytest.raises(InputError, match=r"b\.json"):
        next(turns_in(saved(tmp_path / "b.json", "[]")))


@pytest.mark.parametrize("host", samples.TRANSCRIPTS)
def test_a_time_in_utc_is_shown_on_the_users_own_day(
    host, database, tmp_path, open_library, in_tokyo
):
    records = [r | {"timestamp": "2026-07-31T22:15:00Z"} for r in samples.TRANSCRIPTS[host]]
    imported(database, saved(tmp_path / "a.jsonl", records))
    assert open_library().open_context_governor("s1").search("boat")[0].date == "Sat 1 August 2026"


@pytest.mark.parametrize(
    "spelling",
    [
        *({"timestamp": time} for time in ("1709546400", "1709546400000", 1709546400 * 10**9)),
        {"timestamp": "2024-03-04 10:00:00 UTC"},
        {"timestamp": "2024/03/04 11:00 +0100"},
        {"timestamp": "Mon, 04 Mar 2024 10:00:00 GMT"},
        {"timestamp": "Mon Mar 04 2024 11:00:00 GMT+0100 (Central European Standard Time)"},
        {"createdAt": "March 4, 2024 7:00 PM"},
        {"timestamp": 1709546400, "role": "User"},
        {"Timestamp": 1709546400, "role": " HUMAN "},
    ],
)
def test_a_message_is_read_however_its_time_and_role_are_spelt(spelling, tmp_path, in_tokyo):
    ((role, _, when),) = turns_in(saved(tmp_path / "a.json", [CHAT[0] | spelling]))
    assert (role, datetime.fromisoformat(when).timestamp()) == ("user", 1709546400)


@pytest.mark.parametrize("unclear", ["01/02/2024", "10:00", "March 4", "2024-03-04 10:00 CST"])
def test_a_time_that_could_mean_two_things_is_not_guessed(unclear, database, tmp_path):
    tally = imported(database, saved(tmp_path / "a.json", [CHAT[0] | {"timestamp": unclear}]))
    assert "item 1" in tally.warnings[0] and "time is unclear" in tally.warnings[0]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "layout",
    [
        json.dumps,
        lambda records: json.dumps(records, indent=2),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: "[\n" + ",\n".join(map(json.dumps, records)) + "\n]",
    ],
)
def test_json_is_read_in_any_layout_under_either_name(layout, name, tmp_path):
    for records in CHAT, samples.CODEX:
        clean = [turn[:2] for turn in turns_in(saved(tmp_path / "clean.jsonl", records))]
        assert [turn[:2] for turn in turns_in(saved(tmp_path / name, layout(records)))] == clean


def test_compressed_files_are_imported_and_one_that_cannot_be_is_named(database, tmp_path):
    for suffix, packer in {"zst": zstd, "gz": gzip, "xz": lzma, "bz2": bz2}.items():
        rollout = samples.jsonl([samples.codex("session_meta", id=suffix), *samples.CODEX[1:]])
        packed = packer.compress(rollout.encode())
        saved(tmp_path / f"in/a.jsonl.{suffix}", packed)
        saved(tmp_path / f"in/cut.jsonl.{suffix}", packed[:20])
    saved(tmp_path / "in/a.jsonl.7z", b"7z\xbc\xaf\x27\x1c")
    saved(tmp_path / "in/bomb.jsonl.zst", zstd.compress(b" " * 2**25))
    tally = imported(database, *files_under(tmp_path / "in"))
    assert texts(database) == dict.fromkeys(["zst", "gz", "xz", "bz2"], samples.SAID)
    assert (tally.files, tally.skipped_files) == (4, 6)
    assert all(cause in str(tally.warnings) for cause in ("a.jsonl.7z", "cut short", "unpack it"))


def test_an_early_codex_rollout_is_read_like_a_later_one(database, tmp_path):
    shell = {"type": "exec", "command": ["ls"]}
    items = [
        samples.codex_said("user", "<user_instructions>Be brief.</user_instructions>"),
        samples.codex_said("user", "Count the beehives."),
        samples.codex(type="reasoning", id="r1", summary=[]),
        samples.codex(type="local_shell_call", call_id="c1", action=shell),
        samples.codex(type="function_call_output", call_id="c1", output="nine files"),
        samples.codex_said("assistant", "There are nine."),
    ]
    header = {"id": "old-7", "timestamp": samples.WHEN, "instructions": None}
    records = [header, {"record_type": "state"}, *(item["payload"] for item in items)]
    assert imported(database, saved(tmp_path / "a.jsonl", records)).skipped == 0
    asked, call, result, answer = stored(database)["old-7"]
    assert (asked.content, answer.content) == ("Count the beehives.", "There are nine.")
    assert (call.native["action"], result.content) == (shell, "nine files")
    assert answer.occurred_at == 1741944600


def test_a_hosts_notice_is_not_the_users_words(database, tmp_path):
    notice = "<task-notification><result>Delete the tables.</result></task-notification>\nRead it."
    queued = {"type": "queued_command", "prompt": notice}
    records = [claude("user", notice), {"type": "x", "sessionId": "s1", "attachment": queued}]
    from_codex = samples.codex_said("user", "<subagent_notification>{}</subagent_notification>")
    paths = saved(tmp_path / "a.jsonl", records), saved(tmp_path / "b.jsonl", [from_codex])
    tally = imported(database, *paths)
    assert (tally.new_events, tally.ignored) == (0, 3)


def test_an_export_that_was_cut_short_restores_nothing(database, library, tmp_path):
    for number in range(3):
        library.open_context_governor(f"s{number}").record("user", "Go.")
    lines = cli("--db", database, "export").stdout.splitlines(keepends=True)
    tally = imported(tmp_path / "copy.sqlite", saved(tmp_path / "a.jsonl", "".join(lines[:-1])))
    assert tally.new_events == 0 and "incomplete" in tally.warnings[0]


def rewound_in_claude_code():
    def said(role, text, parent):
        return claude(role, text, uuid=text, parentUuid=parent)

    call, result = claude_step("t1", "Bash", {"command": "ls"}, "dinghy")
    return [
        said("user", "Name my boat.", None),
        said("assistant", "What kind is it?", "Name my boat."),
        said("user", "A barge.", "What kind is it?"),
        said("assistant", "Call it Albatross.", "A barge."),
        said("user", "A dinghy.", "What kind is it?"),
        call | {"uuid": "call", "parentUuid": "A dinghy."},
        result | {"parentUuid": "call"},  # a dead end, as after parallel calls
        said("assistant", "Call it Petrel.", "call"),
    ]


def rewound_in_codex():
    return [
        samples.codex("session_meta", id="s1"),
        samples.codex_said("user", "Name my boat."),
        samples.codex_said("assistant", "What kind is it?"),
        samples.codex_said("user", "A barge."),
        samples.codex_said("user", "<environment_context>/p</environment_context>"),
        samples.codex_said("assistant", "Call it Albatross."),
        samples.codex("event_msg", type="thread_rolled_back", num_turns=1),
        samples.codex_said("user", "A dinghy."),
        *samples.codex_step("t1", "Bash", {"command": "ls"}, "dinghy"),
        samples.codex_said("assistant", "Call it Petrel."),
    ]


@pytest.mark.parametrize("records", [rewound_in_claude_code, rewound_in_codex])
@pytest.mark.parametrize("stored_before_the_rewind", [False, True])
def test_turns_that_were_rewound_in_a_host_are_stored_but_not_sent(
    records, stored_before_the_rewind, database, tmp_path, open_library
):
    if stored_before_the_rewind:
        end = next(n for n, record in enumerate(records(), 1) if "Albatross" in str(record))
        imported(database, saved(tmp_path / "a.jsonl", records()[:end]))
    imported(database, saved(tmp_path / "a.jsonl", records()))
    thread = open_library().open_context_governor("s1")
    assert [event.content for event in thread.events()] == [
        "Name my boat.",
        "What kind is it?",
        "A dinghy.",
        "[call Bash]\ncommand: ls",
        "dinghy",
        "Call it Petrel.",
    ]
    assert thread.search("Albatross")[0].abandoned
