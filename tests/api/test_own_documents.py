"""A user's own documents, and the books of a user's thread."""

import asyncio

import pytest

from library_of_context import AccessError, InputError, LibraryOfContext, OtherUserError
from tests.support.programs import cli, stored_bytes
from tests.support.threads import shown

QUESTION = "When does my lease end?"


@pytest.fixture
def lease(library, tmp_path):
    (path := tmp_path / "lease.txt").write_text("The lease ends on 9 Floreal.")
    return library.user("ann").shelve_file(path, source="lease.txt")[0]


def asked(library, session, user):
    return library.open_context_governor(session, user_id=user).prepare(QUESTION)


def test_it_is_cited_in_all_their_chats_and_found_nowhere_else(library, lease):
    for session in "one", "two":
        prompt = asked(library, session, "ann")
        assert "Floreal" in shown(prompt) and prompt.citations[0].source == "lease.txt"
    for user in "bob", None:
        assert "Floreal" not in shown(asked(library, f"of {user}", user))
        with pytest.raises(KeyError):
            library.open_context_governor(f"of {user}", user_id=user).read(lease.id)
    assert [document.source for document in library.user("ann").documents()] == ["lease.txt"]
    assert library.user("bob").documents() == library.documents() == library.consult("lease") == []
    assert not (library.get(lease.id) or library.delete(lease.id))
    assert not library.user("bob").delete_document("lease.txt")
    with pytest.raises(AccessError):
        library.promote_book(lease.id, target_scope="project")


@pytest.mark.parametrize("erase", ["delete_document", "forget"])
def test_it_goes_for_good_and_an_earlier_export_does_not_restore_it(
    library, database, lease, erase
):
    user = library.user("ann")
    user.export("ann.jsonl")
    asked(library, "one", "ann")
    user.forget() if erase == "forget" else asyncio.run(user.adelete_document("lease.txt"))
    cli("--db", database, "import", "ann.jsonl", status=1)
    assert user.documents() == [] and b"Floreal" not in stored_bytes(database)
    assert "Floreal" not in shown(asked(library, "two", "ann"))


def test_it_moves_with_its_user_alone(library, database, lease):
    cli("--db", database, "export", "all.jsonl")
    cli("--db", "new.sqlite", "shelve", "Something else.")
    for user, count in ("bob", 0), ("ann", 1):
        cli("--db", "new.sqlite", "import", "all.jsonl", "--user", user)
        assert cli("--db", "new.sqlite", "export").stdout.count("Floreal") == count


def test_a_thread_is_its_users_from_its_first_book(library, database):
    library.open_context_governor("chat", user_id="ann")
    library.shelve_document("Ends in Floreal.", source="a", scope="thread", owner_session_id="chat")
    with pytest.raises(OtherUserError):
        asked(library, "chat", "bob")
    assert library.user("ann").forget() == 1
    assert b"Floreal" not in stored_bytes(database)


def test_a_thread_with_only_a_book_is_still_its_users_after_a_move(library, database):
    library.user("ann").forget()
    with LibraryOfContext("other.sqlite", embedder="none") as other:
        other.shelve("Ends in Floreal.", scope="thread", owner_session_id="chat", user_id="ann")
        other.user("ann").export("ann.jsonl")
    cli("--db", database, "import", "ann.jsonl")
    assert library.user("ann").forget() == 1 and b"Floreal" not in stored_bytes(database)


def test_a_users_book_cannot_be_put_where_others_see_it_by_mistake(library):
    asked(library, "chat", "ann")
    with pytest.raises(InputError, match="Other users see the project scope"):
        library.shelve("Mine.", user_id="ann")
    with pytest.raises(OtherUserError):
        library.shelve("Mine.", scope="thread", owner_session_id="chat", user_id="bob")
