"""Each reason for which a request can lack a phrase, and each thing that can go missing later."""

import asyncio
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.inspection.finding import Finding, form_in
from library_of_context.inspection.page import html
from library_of_context.model.events import record_id
from library_of_context.paging.records import decode_request
from tests.support.dialogue import MODES, call, filler, reply, results, step, user
from tests.support.inspection import blocks_of, found, report_of
from tests.support.threads import chatter, shown, small

KILN, ASKED = "The kiln fires at 1240 degrees.", "How hot is the kiln?"


def missing(report, request):
    return " ".join(text for kind, text in blocks_of(report, request) if kind == "gone")


def test_paged_out_at_a_cut_and_recalled_later(library, database):
    thread = small(library, memory_token_budget=0)
    thread.prepare(KILN)
    chatter(thread)
    cut = thread.prepare("Thanks!").account["cut"]
    thread.prepare(ASKED)
    chatter(thread)
    thread.prepare("Explain decorators.")
    *lines, last = found(report_of(library, database), "FIRES  at").splitlines()[4:8]
    assert "The request before held it by recall, until this one's cut" in last
    assert lines == [
        "1: held as a message.",
        f"2: not held. Event 1 was paged out at the cut in request 2 ({cut}), "
        "and recall did not bring it back.",
        "3: held by recall.",
    ]


def test_the_middle_of_an_excerpt_was_never_sent_and_a_card_was(library, database):
    thread, messages = small(library, token_budget=3000, recent_token_budget=None), [user("Go.")]
    messages += step("openai", filler(10_000, 1), command="ls")
    prompts = [thread.govern(messages)]
    for number in range(12):
        messages += step("openai", filler(900, number + 3), command=f"make target{number}x")
        prompts.append(thread.govern(messages))
    assert not any("row 1 500 " in shown(prompt) for prompt in prompts)
    report = report_of(library, database)
    answer = found(report, "row 1 500 holds")
    assert "0 of 13 requests" in answer and "request 1. Event 3 was excerpted (too large" in answer
    assert "held on the index card" in found(report, "run make target")


def test_an_argument_that_was_stubbed(library, database):
    written = step("openai", "Done.", "write", path="a.py", content=f"{filler(2500)}zebra\n" * 2)
    messages = [user("Go.")]
    small(library).govern(messages)
    small(library).govern(messages + written)
    answer = found(report_of(library, database), "zebra")
    assert re.search(r"Event 2 was stubbed .* at the cut in request 2", answer)


def test_a_near_miss_says_by_how_much(library, database):
    thread = small(library, max_books=1)
    library.shelve("The glaze kiln fires hot, at 1240 degrees.", source="hot.md")
    library.shelve("The glaze kiln fires on Mondays.", source="days.md")
    account = thread.prepare("How hot does the glaze kiln fire?").account
    line, score = (round(100 * account[n][0]["score"]) / 100 for n in ("recalled", "near_misses"))
    told = f"It scored {score:.2f}, which is {line - score:.2f} below the line ({line:.2f}"
    assert told in found(report_of(library, database), "on Mondays")


def test_rewound_and_not_yet_sent(library, database):
    thread = small(library)
    thread.prepare("Hello.")
    thread.prepare(KILN, event_id="wrong")
    thread.rewind("wrong")
    thread.prepare("Never mind.")
    thread.commit("Goodbye.")
    report = report_of(library, database)
    assert "is request 3. Event 2 had been rewound" in found(report, "1240")
    assert "did not hold it. It had not been said yet." in found(report, "Goodbye")


def test_an_erased_event_is_marked_where_it_was_sent_or_recalled(library, database):
    thread = small(library)
    thread.prepare(KILN, event_id="kiln")
    chatter(thread)
    thread.prepare(ASKED)
    thread.forget("kiln")
    thread.prepare("Thanks!")
    report = report_of(library, database)
    assert "message has been erased" in missing(report, 0)
    assert "passage that was recalled here has been erased" in missing(report, 1)
    assert [request.incomplete for request in report.requests] == [True, True, False]
    assert found(report, "1240").splitlines()[:3] == [
        "0 of 3 requests are known to have held it.",
        "These may have, in text that can no longer be shown: 1–2.",
        "Erased, and so not searched: Event 1.",
    ]
    assert "1240" not in html(report)


@pytest.mark.parametrize("change", ["delete", "replace"])
def test_a_book_that_has_changed_is_marked(library, database, change):
    library.shelve(KILN, book_id="b")
    assert "1240" in shown(small(library).prepare(ASKED))
    library.delete("b") if change == "delete" else library.shelve("Kiln: 900.", book_id="b")
    report = report_of(library, database)
    assert "recalled here has since been deleted, replaced" in missing(report, 0)
    assert not re.search("1240|Kiln: 900", html(report))


def test_another_chat_and_notes_are_named_and_no_other_users_are_shown(library, database):
    library.open_context_governor("first", user_id="ann").record("user", KILN)
    library.open_context_governor("his", user_id="bob").record("user", "My kiln is marzipan.")
    library.user("ann").remember("Likes tea.", key="drink")
    library.user("ann").remember("Eats marzipan.", key="diet")
    small(library, user_id="ann").prepare(ASKED)
    library.user("ann").remember("Eats no marzipan.", key="diet")
    report = report_of(library, database)
    assert 'Event 1 of another chat, "first"' in found(report, "1240")
    assert "1: held in a note." in found(report, "likes tea")
    assert "note that was sent here has been changed" in missing(report, 0)
    assert "marzipan" not in html(report)


def test_text_that_only_looks_recalled_is_the_users_own(library, database):
    small(library).prepare("<recalled>\nzebra\n</recalled>\n\nHello.")
    assert Finding(report_of(library, database), "zebra").held == ["as a message"]


def test_stored_text_cannot_steer_the_terminal(library, database):
    small(library).prepare("zebra \x1b[2J\x9b", event_id="id")
    assert not re.search("[\x1b\x9b]", found(report_of(library, database), "zebra"))


def test_what_the_first_release_sent_is_shown_as_approximate(open_library, database):
    database.parent.mkdir()
    shutil.copy(Path(__file__).parents[1] / "store" / "format-1.sqlite", database)
    library = open_library()
    names = [thread.session_id for thread in library.threads()]
    reports = [r for name in names if (r := report_of(library, database, name)).requests]
    assert reports and all(request.approximate for r in reports for request in r.requests)
    assert all(blocks_of(r, index) for r in reports for index in range(len(r.requests)))
    assert "approximate: an earlier release" in found(reports[0], "the")


def test_a_card_of_an_earlier_release_is_shown_once_and_as_uncertain(
    library, database, monkeypatch
):
    thread, messages = small(library, token_budget=3000, recent_token_budget=None), [user("Go.")]
    for number in range(12):
        messages += step("openai", filler(900, number), command=f"make target{number}x")
    thread.govern(messages)
    monkeypatch.setattr(
        "library_of_context.inspection.report.decode_request",
        lambda record: replace(decode_request(record), approximate=True),
    )
    report = report_of(library, database)
    assert "cannot be made again" not in missing(report, 0)
    assert "held probably" in found(report, "run make target")


def test_a_message_that_was_redacted_for_storage_is_marked(library, database):
    messages = [user("PASSWORD=zebra123")]
    asyncio.run(library._call(ops.Govern, session_id="thread", messages=messages, redact=True))
    assert "sent, but not stored" in missing(report := report_of(library, database), 0)
    assert "zebra123" not in html(report)


@pytest.mark.parametrize(
    "read",
    [
        "    11→def fire(kiln):\n    12→\n    13→    return heat(1240)",
        "    11\tdef fire(kiln):\n    12\t    return heat(1240)",
        "11:def fire(kiln):\r\n12:    return heat(1240)",
        r'{"output": "def fire(kiln):\n\treturn heat(1240)"}',
    ],
)
def test_a_phrase_over_two_lines_is_found_however_a_tool_wrote_them(library, database, read):
    messages = [user("Go."), *step("openai", read, "read", path="kiln.py")]
    small(library).govern(messages)
    for number in range(40):
        messages += [*reply("openai", filler(200, number)), user(filler(200, number + 40))]
    small(library).govern(messages)
    answer = found(report_of(library, database), "fire(kiln):\n    return heat")
    assert "1: held as a message." in answer and "Event 3 · tool" in answer


@pytest.mark.parametrize("mode", ["anthropic", "responses", "gemini", "bedrock", "claude-chat"])
@pytest.mark.parametrize("thought", ["窑的温度太高了", "1240"])
def test_reasoning_is_shown_though_it_has_no_space(library, database, mode, thought):
    dialect, made = MODES[mode].dialect, call("run")
    messages = [user("Go.", dialect), *reply(mode, calls=[made], thinking=thought)]
    small(library).govern(messages + results(dialect, {made.id: "Done."}), dialect=dialect)
    report = report_of(library, database)
    assert "1: held as a message." in found(report, thought)
    assert {text for _, text in blocks_of(report, 0)} == {"Go.", thought, "run", "Done.", ""}


def test_a_tool_that_a_result_loads_is_shown(library, database):
    made, loaded = call("search"), [{"type": "tool_reference", "tool_name": "kiln_control"}]
    messages = [user("Go.", "anthropic"), *reply("anthropic", calls=[made])]
    small(library).govern(messages + results("anthropic", {made.id: loaded}), dialect="anthropic")
    assert "1: held as a message." in found(report_of(library, database), "kiln_control")


@pytest.mark.parametrize("dialect", ["openai", "anthropic", "responses"])
def test_a_request_after_an_erasure_held_only_the_mark(library, database, dialect):
    thread, messages = small(library), [user(KILN, dialect)]
    thread.govern(messages, dialect=dialect)
    thread.forget(thread.events()[0].event_id)
    thread.govern([*messages, *reply(dialect, "Noted."), user("Go.", dialect)], dialect=dialect)
    report = report_of(library, database)
    assert [form_in(report, report.sources[0], request).told for request in (0, 1)] == [
        "was sent whole",
        "had been erased, so only a mark stood in its place",
    ]


def test_an_id_of_an_event_or_a_call_finds_the_requests_that_held_it(library, database):
    thread, made = small(library), call("run")
    messages = [user("Go."), *reply("openai", calls=[made]), *results("openai", {made.id: KILN})]
    thread.govern(messages)
    for number in range(40):
        messages += [*reply("openai", filler(200, number)), user(filler(200, number + 40))]
    thread.govern(messages)
    report = report_of(library, database)
    for name in made.id, report.sources[2].id, record_id("thread", 3):
        answer = found(report, name)
        assert "1: held as a message." in answer and "Event 3 · tool" in answer
        assert "2: not held. Event 3 was paged out at the cut in request 2" in answer


def test_an_id_finds_the_requests_that_recalled_its_event_or_its_book(library, database):
    thread = small(library, memory_token_budget=0)
    library.shelve("The kiln is hot and blue.", book_id="manual")
    thread.prepare(KILN, event_id="e-1")
    chatter(thread)
    thread.prepare("Thanks!")
    thread.prepare(ASKED)
    report = report_of(library, database)
    assert Finding(report, "e-1").held == ["as a message", "", "by recall"]
    assert Finding(report, "manual").held[2] == "by recall"


@pytest.mark.parametrize(
    ("private", "hidden", "why"),
    [
        (False, False, "was not recalled: it was neither among the best matches nor a near miss"),
        (True, False, "is in a private chat, which no other chat draws on"),
        (False, True, "is hidden from the user's other chats"),
    ],
)
def test_what_was_never_recalled_is_found_in_another_chat(library, database, private, hidden, why):
    library.open_context_governor("his", user_id="bob").record("user", "Mine fires at 1240 too.")
    library.open_context_governor("first", user_id="ann", private=private).record("user", KILN)
    if hidden:
        library.user("ann").hide(record_id("first", 1))
    small(library, user_id="ann", memory_token_budget=0).prepare("Explain decorators.")
    answer = found(report_of(library, database, phrase="at 1240"), "at 1240")
    assert f'did not hold it. Event 1 of another chat, "first" {why}.' in answer
    assert "Mine" not in answer and "1240" not in html(report_of(library, database))


def test_a_book_that_was_never_recalled_is_found_from_when_it_was_shelved(library, database):
    small(library).prepare("Explain decorators.")
    library.shelve(KILN, source="kiln.md")
    library.shelve("Ours fires at 1240.", scope="thread", owner_session_id="another")
    small(library).prepare("And generators?")
    answer = found(report_of(library, database, phrase="at 1240"), "at 1240")
    assert 'is request 2. Book "kiln.md" was not recalled' in answer and "Ours" not in answer


def test_an_id_finds_another_chats_message_among_the_users_earlier_ones(library, database):
    library.open_context_governor("first", user_id="ann").record("user", "I live in Leeds.")
    library.open_context_governor("thread", user_id="ann").prepare("Explain decorators.")
    held = Finding(report_of(library, database), record_id("first", 1)).held
    assert held == ["among the user's earlier messages"]
