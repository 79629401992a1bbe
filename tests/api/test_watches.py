"""A desk that is refreshed at intervals stays its user's, and ends with its thread."""

import time

import pytest

from library_of_context import LibraryOfContext, OtherUserError


@pytest.fixture
def desk(library):
    library.open_context_governor("t", user_id="ann").record("user", "Hello.")
    return library.open_reading_desk(user_id="ann")


def test_a_refused_watch_does_not_lock_the_owner_out(library, desk):
    with pytest.raises(OtherUserError):
        library.open_reading_desk(user_id="bob").start_periodic("t", "kiln")
    assert desk.lay_out("glaze", session_id="t").focus == "glaze"


def test_a_user_is_told_only_of_their_own_watches(library, desk):
    desk.start_periodic("t", "warfarin")
    assert library.open_reading_desk(user_id="bob").status() == []
    assert len(desk.status()) == len(library.open_reading_desk().status()) == 1


ERASURES = {
    "user": lambda library: library.user("ann").forget(),
    "idle": lambda library: library.forget_idle(0),
    "collection": lambda library: library.forget_collection("default"),
    "thread": lambda library: library.forget_thread("t"),
}


@pytest.mark.parametrize("erasure", ERASURES)
def test_a_watch_ends_when_any_process_erases_its_thread(database, desk, erasure):
    desk.start_periodic("t", "warfarin", interval_seconds=0.02)
    with LibraryOfContext(database, embedder="none") as other:
        ERASURES[erasure](other)
    last = desk.current_books(session_id="t")
    time.sleep(0.1)
    assert desk.current_books(session_id="t") in (None, last) and desk.status() == []
    desk.start_periodic("t", "kiln")
    assert [watch["focus"] for watch in desk.status()] == ["kiln"]
