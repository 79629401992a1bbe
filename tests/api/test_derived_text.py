"""What was made from a text goes with it."""

import json

import pytest

from library_of_context.model.books import visible
from library_of_context.model.values import ContextScope
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from library_of_context.store.writes import DeleteBooks
from tests.support.programs import cli, stored_bytes
from tests.support.threads import shown

ASKED = {"role": "user", "content": "Look it up."}


def used(thread, name, **arguments):
    """A call of one of the history tools, and its result."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call-{name}", "type": "function", "function": function}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, thread.answer(call)]


def assert_gone(word, database, thread, transcript):
    assert word not in shown(thread.govern(transcript))
    assert word not in cli("--db", database, "export").stdout
    assert word.encode() not in stored_bytes(database)


@pytest.mark.parametrize("stored_first", [True, False])
def test_a_deleted_document_leaves_the_results_that_quoted_it(library, database, stored_first):
    library.shelve_document("The vault code is zanzibar.", source="vault.txt")
    thread = library.open_context_governor("chat")
    transcript = [ASKED, *used(thread, "search_history", subject="vault code")]
    if stored_first:
        assert "zanzibar" in shown(thread.govern(transcript))
    assert library.delete_document("vault.txt")
    assert_gone("zanzibar", database, thread, transcript)


def test_a_quote_of_an_earlier_edition_goes_with_its_document(library, database):
    library.shelve_document("The vault code is zanzibar.", source="vault.txt")
    thread = library.open_context_governor("chat")
    thread.govern(transcript := [ASKED, *used(thread, "search_history", subject="vault code")])
    library.shelve_document("The vault is shut.", source="vault.txt", replace_edition=True)
    assert "zanzibar" in shown(thread.govern(transcript))
    assert library.delete_document("vault.txt")
    assert_gone("zanzibar", database, thread, transcript)


def test_a_book_that_is_shelved_again_can_be_quoted_again(library):
    library.shelve("The vault code is zanzibar.", book_id="code")
    assert library.delete("code")
    library.shelve("The vault code is timbuktu.", book_id="code")
    thread = library.open_context_governor("chat")
    thread.govern([ASKED, *used(thread, "search_history", subject="vault code")])
    assert (
        "timbuktu"
        in thread.govern([ASKED, *used(thread, "search_history", subject="vault code")]).messages[
            -1
        ]["content"]
    )


def test_a_deleted_book_takes_its_copies_and_their_copies(library, database):
    library.shelve("zanzibar", book_id="own", scope="thread", owner_session_id="chat")
    library.shelve("timbuktu", book_id="other")
    team = library.promote_book(
        "own", target_scope="team", target_team_id="t", source_session_id="chat"
    )
    library.promote_book(team.id, target_scope="project")
    assert library.delete("own", session_id="chat")
    assert [hit.record.id for hit in library.consult("zanzibar timbuktu", team_ids=["t"])] == [
        "other"
    ]
    assert b"zanzibar" not in stored_bytes(database)


@pytest.mark.parametrize("stored_first", [True, False])
@pytest.mark.parametrize("key", [{"key": "diet"}, {}])
def test_a_forgotten_note_leaves_the_call_that_wrote_it(library, database, stored_first, key):
    thread = library.open_context_governor("chat", user_id="ann")
    thread.govern([ASKED])
    transcript = [ASKED, *used(thread, "remember", text="Eats only zanzibar.", **key)]
    if stored_first:
        thread.govern(transcript)
    (note,) = library.user("ann").notes()
    assert library.user("ann").forget_note(note.key)
    assert_gone("zanzibar", database, thread, transcript)


def test_a_forgotten_thread_leaves_the_results_in_its_users_other_threads(library, database):
    library.open_context_governor("old", user_id="ann").record("user", "The code is zanzibar.")
    thread = library.open_context_governor("chat", user_id="ann")
    thread.govern(transcript := [ASKED, *used(thread, "search_history", subject="code")])
    assert library.forget_thread("old")
    assert_gone("zanzibar", database, thread, transcript)


def test_an_erasure_that_was_cut_short_is_finished_by_repeating_it(library, database):
    library.shelve("The vault code is zanzibar.", book_id="code")
    thread = library.open_context_governor("chat")
    thread.govern(transcript := [ASKED, *used(thread, "search_history", subject="vault code")])
    store = open_store(location(str(database)))
    store.commit([DeleteBooks("default", ("code",), visible(ContextScope, None, ()))], durable=True)
    store.close()
    assert not library.delete("code")
    assert_gone("zanzibar", database, thread, transcript)
