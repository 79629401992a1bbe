"""A user sees and controls what their chats remember of one another."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from library_of_context import InputError, NotFoundError
from tests.support.programs import cli_json, stored_bytes
from tests.support.threads import shown


def chat(library, session, user="ann", **options):
    return library.open_context_governor(session, user_id=user, **options)


def tell(thread, words, **when):
    thread.prepare(words, **when)
    thread.commit(f"Noted: {words}", **when)


def new_chat_sees(library, session="new"):
    seen = shown(chat(library, session).prepare("What is my dog called, and my medicine?"))
    library.forget_thread(session)
    return {word for word in ("Bruno", "warfarin") if word in seen}


def use(thread, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return thread.answer({"id": "1", "type": "function", "function": function})["content"]


@pytest.fixture
def ann(library):
    tell(chat(library, "pets"), "My dog is called Bruno.", occurred_at="2026-03-02T09:00:00Z")
    tell(chat(library, "health"), "My medicine is warfarin.")
    tell(chat(library, "theirs", "bob"), "My dog is called Rex.")
    return library.user("ann")


def test_memories_are_listed_in_pages_and_searched(library, ann):
    (newest,) = ann.memories(limit=1)
    (oldest,) = asyncio.run(ann.amemories(before=newest))
    assert (newest.session_id, newest.text) == ("health", "My medicine is warfarin.")
    assert oldest.occurred_at == datetime(2026, 3, 2, 9, tzinfo=UTC).timestamp()
    assert ann.memories(before=oldest.id) == []
    assert oldest in ann.search("dog") and "Rex" not in str(ann.search("dog"))


def test_a_hidden_message_and_its_reply_stay_in_their_own_chat_until_restored(library, ann):
    memory = ann.memories()[0]
    ann.hide(memory.id)
    assert new_chat_sees(library) == {"Bruno"} and ann.search("warfarin") == []
    assert memory not in ann.memories() and ann.memories(hidden=True) == [memory]
    assert "Noted: My medicine" in shown(chat(library, "health").build_prompt())
    ann.unhide(memory.id)
    assert new_chat_sees(library) == {"Bruno", "warfarin"}


def test_an_older_export_does_not_hide_again_what_has_been_restored(library, database, ann):
    ann.hide((memory := ann.memories()[0]).id)
    ann.export("hidden.jsonl")
    ann.unhide(memory.id)
    cli_json("--db", database, "import", "hidden.jsonl")
    assert memory in ann.memories()


def test_an_erased_message_takes_its_reply(library, database, ann):
    ann.erase(ann.search("warfarin")[0].id)
    assert new_chat_sees(library) == {"Bruno"} and b"warfarin" not in stored_bytes(database)


@pytest.mark.parametrize("call", ["hide", "unhide", "erase"])
def test_an_id_reaches_no_other_users_memory(library, ann, call):
    before = ann.memories()
    for name in before[0].id, "no such id":
        with pytest.raises(NotFoundError):
            getattr(library.user("bob"), call)(name)
    assert "Error" in use(chat(library, "theirs", "bob"), "forget", id=before[0].id)
    assert ann.memories() == before


def test_the_models_tool_hides_the_message_and_the_request_and_erases_nothing(library, ann):
    (thread := chat(library, "later")).prepare("Forget that I take warfarin.")
    (told,) = (memory for memory in ann.memories() if memory.session_id == "health")
    assert "Hidden" in use(thread, "forget", id=told.id)
    thread.commit("I will not bring warfarin up again.")
    assert new_chat_sees(library) == {"Bruno"} and told in ann.memories(hidden=True)


def test_a_private_chat_draws_on_the_others_and_gives_them_nothing(open_library):
    library = open_library()
    tell(chat(library, "pets"), "My dog is called Bruno.")
    secret = chat(library, "secret", private=True)
    assert "Bruno" in shown(secret.prepare("Can my dog take my medicine, warfarin?"))
    assert "remember" not in str([t["function"]["name"] for t in secret.history_tools()])
    assert "Error" in use(secret, "remember", text="Takes warfarin.")

    library = open_library()
    tell(chat(library, "secret"), "Still about warfarin.")
    assert new_chat_sees(library) == {"Bruno"} and len(library.user("ann").memories()) == 1


def test_a_chat_is_private_from_the_moment_that_it_is_opened_so(library, ann):
    chat(library, "health", private=True)
    assert new_chat_sees(library) == {"Bruno"}


def test_old_messages_are_erased_from_a_chat_that_goes_on(library, database):
    long_ago = datetime.now(UTC) - timedelta(days=40)
    for user in "ann", "bob":
        tell(chat(library, user, user), f"{user} took warfarin.", occurred_at=long_ago)
        tell(chat(library, user, user), "My dog is called Bruno.")
    assert library.forget_older_than(30, user_id="ann") == 2
    assert new_chat_sees(library) == {"Bruno"} and b"bob took" in stored_bytes(database)
    with pytest.raises(InputError, match="days"):
        library.forget_older_than(-1)
    assert cli_json("--db", database, "forget", "--older-than", 30)["events"] == 2
    assert b"warfarin" not in stored_bytes(database)
    assert asyncio.run(library.aforget_older_than(30)) == 0
