import asyncio
import json
import random
from contextlib import closing
from unittest import mock

import pytest

from library_of_context import ops
from library_of_context.actors.indexer import Indexer
from library_of_context.model.corpus import CorpusKey
from library_of_context.recall.index import VERSION, Index
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from tests.support import rules
from tests.support.dialogue import DIALECTS, call, filler, reply, results, step, user
from tests.support.embedders import Words
from tests.support.inspection import blocks_of, report_of
from tests.support.programs import cli, stored_bytes
from tests.support.threads import chatter, shown, small

SECRET = "the gate word is marzipan"


def test_a_forgotten_event_is_nowhere_though_it_was_being_indexed(open_library, database):
    embedder = Words()
    library = open_library(embedder)
    thread = small(library)
    chatter(thread, 2)
    thread.flush()
    embedder.open.clear()
    event = thread.record("user", SECRET, metadata={"note": SECRET}, event_id="e", protected=True)
    library.promote_book(event.record_id, target_scope="project", source_session_id="thread")
    assert b"marzipan" in stored_bytes(database)
    assert (thread.forget("e"), thread.forget("unknown")) == (True, False)
    assert b"marzipan" not in stored_bytes(database)
    embedder.open.set()
    assert thread.flush()
    thread.record("user", SECRET, event_id="e")  # a late retry
    for reopened in False, True:
        thread = small(library := open_library(embedder) if reopened else library)
        assert "marzipan" not in str(thread.prepare("What is the gate word?").to_dict())
        assert "marzipan" not in str(
            (thread.search("marzipan"), thread.read("e"), library.consult("gate word"))
        )
    assert "marzipan" not in cli("--db", database, "export").stdout


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("where", ["user", "thinking", "call", "result"])
@pytest.mark.parametrize("steps", [0, 20])
def test_a_host_that_resends_a_forgotten_message_gets_a_valid_request_without_it(
    library, database, dialect, where, steps
):
    def text(place):
        return f"{SECRET} in marzipan_file.py" if place == where else "nothing"

    thread, made = library.open_context_governor("t", token_budget=3000), call(command=text("call"))
    messages = [user(f"Open the gate: {text('user')}")]
    messages += reply(dialect, text("thinking"), [made], text("thinking"), (messages, None, None))
    messages += results(dialect, {made.id: text("result")})
    names = thread.govern(messages, dialect=dialect).recent_event_ids
    doomed = [
        name for name, message in zip(names, messages, strict=True) if "marzipan" in str(message)
    ]
    for number in range(steps):
        messages += step(dialect, filler(300, number))
    messages += [*reply(dialect, "Done."), user("What is the gate word?")]
    sent = thread.govern(messages, dialect=dialect).messages
    for name in doomed:
        thread.forget(name)
    for transcript in messages, sent, messages[1:] if where != "user" else messages:
        prompt = thread.govern(transcript, dialect=dialect)
        rules.accept(prompt, dialect)
        assert "marzipan" not in str(prompt.to_dict())
    assert b"marzipan" not in stored_bytes(database)


def test_a_forgotten_thread_is_gone_and_stays_gone(open_library, database):
    library = open_library()
    thread, other = small(library), small(library, "other")
    other.commit("Keep me.")
    messages = [user(SECRET), *step("openai", "marzipan again"), user("yes")]
    thread.govern(messages, system="Do not say marzipan.")
    library.shelve(SECRET, scope="thread", owner_session_id="thread")
    library.open_reading_desk().start_periodic("thread", "marzipan")
    assert (library.forget_thread("thread"), library.forget_thread("thread")) == (True, False)
    assert b"marzipan" not in stored_bytes(database)
    assert library.open_reading_desk().current_books(session_id="thread") is None
    assert thread.status()["watermarks"]["recorded_through"] == 0
    library = open_library()
    with pytest.raises(ValueError, match="forgotten"):
        small(library).govern(messages)
    assert small(library).govern([*messages, user("yes")]).messages == [user("yes")]
    assert shown(small(library, "other").build_prompt()) == "Keep me."


def test_a_deleted_book_leaves_desks_prompts_and_the_file(library, database):
    library.shelve(SECRET, book_id="b")
    thread, desk = small(library), library.open_reading_desk()
    assert "marzipan" in shown(thread.govern([user("The gate word?")]))
    assert library.delete("b")
    assert "marzipan" not in str(desk.current_books(session_id="thread").to_dict())
    assert "marzipan" not in shown(thread.govern([user("The gate word?")]))
    assert b"marzipan" not in stored_bytes(database)


@pytest.mark.sqlite_only
def test_no_copy_is_left_in_any_page_however_the_file_was_churned(library, database):
    chance, alive = random.Random(3), set()
    for _ in range(700):
        number = chance.randrange(150)
        if chance.random() < 0.7:
            library.shelve(f"word{number}x " * chance.choice([1, 9, 70, 600]), book_id=str(number))
            alive.add(number)
        else:
            library.delete(str(number))
            alive.discard(number)
    library.purge_expired()
    data = stored_bytes(database)
    assert {number for number in range(150) if f"word{number}x".encode() in data} == alive


@pytest.mark.sqlite_only
def test_purge_gives_erased_room_back(library, database):
    library.shelve(filler(200_000), book_id="b")
    library.delete("b")
    library.purge_expired()
    assert database.stat().st_size < 200_000


FORGOTTEN_CHAT = [
    user("hi"),
    *reply("openai", "hello"),
    user("my pin is 4471"),
    *reply("openai", "ok"),
]


@pytest.mark.parametrize(
    "opening", [[user("Good day"), FORGOTTEN_CHAT[1]], [user("Summary: we said hello.")]]
)
def test_a_forgotten_thread_does_not_come_back_behind_a_new_opening(library, database, opening):
    thread = small(library)
    thread.govern(FORGOTTEN_CHAT)
    library.forget_thread("thread")
    prompt = thread.govern([*opening, *FORGOTTEN_CHAT[2:], user("hi")])
    assert "4471" not in shown(prompt) and b"4471" not in stored_bytes(database)
    assert prompt.messages[-1] == user("hi")


def test_a_user_who_says_hi_again_after_an_erasure_is_heard(library):
    thread = small(library)
    thread.govern(FORGOTTEN_CHAT)
    library.forget_thread("thread")
    for messages in [user("hi")], [user("hi"), *reply("openai", "Welcome."), user("Any news?")]:
        assert thread.govern(messages).messages == messages


@pytest.mark.parametrize("tool", ["search_history", "read_history"])
@pytest.mark.parametrize("stored_first", [True, False])
def test_a_result_of_our_own_tools_is_erased_with_what_it_quotes(
    library, database, tool, stored_first
):
    thread = library.open_context_governor("t")
    messages = [user(SECRET), *reply("openai", "Noted."), user("What did I say?")]
    secret = thread.govern(messages).recent_event_ids[0]
    arguments = json.dumps({"subject": "gate word", "id": secret})
    made = {"id": "c1", "type": "function", "function": {"name": tool, "arguments": arguments}}
    messages += [{"role": "assistant", "content": None, "tool_calls": [made]}, thread.answer(made)]
    assert "marzipan" in str(messages[-1])
    if stored_first:
        thread.govern(messages)
    thread.forget(secret)
    rules.accept(prompt := thread.govern(messages), "openai")
    assert "marzipan" not in shown(prompt) and b"marzipan" not in stored_bytes(database)


def test_copies_of_a_threads_own_book_are_erased_with_the_thread(library, database):
    library.shelve(SECRET, book_id="b", scope="thread", owner_session_id="thread")
    copy = library.promote_book(
        "b", target_scope="team", target_team_id="x", source_session_id="thread"
    )
    library.promote_book(copy.id, target_scope="project")
    assert library.forget_thread("thread")
    assert not library.consult("gate") and b"marzipan" not in stored_bytes(database)


def test_an_erased_word_is_in_no_segment(open_library, database):
    thread = small(library := open_library())
    thread.record("user", SECRET, event_id="e")
    thread.commit(filler(100_000))

    def sealed():
        """The first segment, and whether it finds the word."""
        assert asyncio.run(library._call(ops.Settle, timeout_seconds=60))
        corpus, index = CorpusKey.of_thread(thread._key), Index(of_books=False)
        with closing(open_store(location(database))) as store:
            index.add_segment(data := store.outline(corpus, VERSION).segments[0].data)
        return data, len(index.words.rows(["marzipan"]).rows) > 0

    segment, has_word = sealed()
    parts = [segment[start : start + 500] for start in range(0, len(segment) - 500, 500)]
    assert has_word and any(map(stored_bytes(database).__contains__, parts))
    with mock.patch.object(Indexer, "_seal", return_value=False):  # the next would share parts
        thread.forget("e")
        assert not any(map(stored_bytes(database).__contains__, parts))
    assert not sealed()[1]


def test_forgetting_an_event_erases_only_the_system_text_that_may_quote_it(library, database):
    thread = small(library)
    older, unrelated = "You keep the safe.", "Be brief."
    thread.prepare("Hello.", system_prompt=older)
    thread.build_prompt(system_prompt="Expect this: The safe opens with marzipan.")
    thread.prepare("The safe opens with marzipan.", event_id="e", system_prompt="Word: Marzipan")
    for system in older, unrelated:
        thread.build_prompt(system_prompt=system)
    thread.forget("e")
    report = report_of(library, database)
    assert [request.incomplete for request in report.requests[:2]] == [False, True]
    shown_first = [blocks_of(report, index)[0] for index in range(5)]
    assert [text for kind, text in shown_first if kind != "gone"] == [older, older, unrelated]
