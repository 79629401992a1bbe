"""An export moves everything, and `import` says what it did not restore."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from library_of_context import LibraryOfContext
from library_of_context.model.values import ThreadKey
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from tests.support.programs import cli
from tests.support.threads import chatter, shown, small


def opened(place):
    return LibraryOfContext(place, embedder="none", namespace="acme")


def export(place, name):
    cli("--db", place, "export", "--collection", "acme", name)


def restore(place, name, *flags, status=0):
    done = cli("--db", place, "import", name, *flags, status=status)
    return json.loads(done.stdout) | {"said": done.stderr}


def erase(place):
    cli("--db", place, "forget", "--collection", "acme", "--everything")


def contents(place):
    with opened(place) as library:
        events = library.open_context_governor("chat", user_id="ann").events()
        notes = [note.text for note in library.user("ann").notes()]
        return [e.content for e in events], notes, [d.source for d in library.documents()]


@pytest.fixture
def filled(database):
    with opened(database) as library:
        library.shelve_document("The glaze is celadon.", source="glaze.txt")
        library.user("ann").remember("Vegetarian.", key="diet")
        small(library, "old", user_id="ann").record("user", "My kiln is called Bruno.")
        thread = small(library, "chat", user_id="ann")
        thread.record("user", "Book Paris.", event_id="paris")
        thread.rewind("paris")
        thread.prepare("Which glaze for my kiln?", system_prompt="Be brief.", event_id="asked")
    return database


def test_a_move_back_is_blocked_aloud_and_can_be_done_on_purpose(filled):
    before = contents(filled)
    export(filled, "out.jsonl")
    assert restore("b.sqlite", "out.jsonl")["new_events"] == 3
    erase(filled)
    export("b.sqlite", "back.jsonl")
    blocked = restore(filled, "back.jsonl", status=1)
    assert (blocked["blocked"], blocked["duplicates"]) == (5, 0)
    assert "--restore-erased" in blocked["said"]
    with opened(filled) as library:
        assert (library.threads(), library.user("ann").notes()) == ([], [])
    assert restore(filled, "back.jsonl", "--restore-erased")["blocked"] == 0
    assert contents(filled) == before
    assert restore(filled, "back.jsonl")["duplicates"] == 3
    with opened(filled) as library:
        resent = [{"role": "user", "content": "Which glaze for my kiln?"}]
        assert small(library, "chat", user_id="ann").govern(resent).event_count == 2


def test_a_thread_that_went_on_elsewhere_comes_back_in_order(filled):
    export(filled, "out.jsonl")
    restore("b.sqlite", "out.jsonl")
    with opened(filled) as library:
        library.forget_collection("acme")
    with opened("b.sqlite") as library:
        small(library, "chat", user_id="ann").record("user", "One more thing.")
    export("b.sqlite", "back.jsonl")
    assert restore(filled, "back.jsonl", status=1)["new_events"] == 0
    restore(filled, "back.jsonl", "--restore-erased")
    assert contents(filled) == contents("b.sqlite")


def test_a_move_keeps_the_records_of_requests_though_keys_change(filled):
    with opened("b.sqlite") as library:
        library.shelve("Somebody else's secret.", collection="acme", scope="team", team_id="x")
        chatter(small(library, "theirs", user_id="bob"), 3)
    export(filled, "out.jsonl")
    assert restore("b.sqlite", "out.jsonl")["new_requests"] == 1
    assert restore("b.sqlite", "out.jsonl")["new_requests"] == 0
    for phrase in "celadon", "Bruno", "Be brief":
        words = "--namespace", "acme", "inspect", "chat", "--find", phrase
        assert cli("--db", "b.sqlite", *words).stdout == cli("--db", filled, *words).stdout
    with opened("b.sqlite") as library:
        text = shown(small(library, "chat", user_id="ann").prepare("Thanks."))
    assert "celadon" in text and "secret" not in text and "Parcel" not in text


def test_a_move_keeps_what_each_request_cost(filled):
    with opened(filled) as library:
        thread = small(library, "chat", user_id="ann", model="gpt-5")
        for tokens in 100, 200:
            thread.prepare("And then?")
            thread.report_usage({"prompt_tokens": tokens, "completion_tokens": 10})
    export(filled, "out.jsonl")
    restore("b.sqlite", "out.jsonl")
    restore("b.sqlite", "out.jsonl")
    here, there = (open_store(location(place), read_only=True) for place in (filled, "b.sqlite"))
    with closing(here), closing(there):
        charges = here.charges(key := ThreadKey("acme", "chat"))
        assert [number for number, _ in charges] == [2, 3] and there.charges(key) == charges


def test_an_older_export_brings_nothing_back_after_a_move(filled):
    export(filled, "old.jsonl")
    with opened(filled) as library:
        library.shelve_document("It is matt.", source="glaze.txt", replace_edition=True)
        assert library.delete_document("glaze.txt") and library.user("ann").forget_note("diet")
        assert library.forget_thread("old")
        assert small(library, "chat", user_id="ann").forget("asked")
    export(filled, "new.jsonl")
    restore("b.sqlite", "new.jsonl")
    assert restore("b.sqlite", "old.jsonl", status=1)["blocked"] == 4
    export("b.sqlite", "after.jsonl")
    text = Path("after.jsonl").read_text()
    assert not [word for word in ("celadon", "Vegetarian", "Bruno", "Which") if word in text]


def test_an_event_that_was_forgotten_can_be_restored_on_purpose(filled):
    export(filled, "old.jsonl")
    with opened(filled) as library:
        assert small(library, "chat", user_id="ann").forget("asked")
    assert restore(filled, "old.jsonl", "--restore-erased")["new_events"] == 1
    with opened(filled) as library:
        for name in "chat", "another":
            assert (
                "Which glaze" in small(library, name, user_id="ann").search("which glaze")[0].text
            )


def test_an_erased_user_does_not_come_back_with_an_earlier_export(filled):
    with opened(filled) as library:
        library.user("ann").export("ann.jsonl")
        assert "Be brief" not in Path("ann.jsonl").read_text()
        library.user("ann").forget()
    assert restore(filled, "ann.jsonl", status=1)["blocked"] == 4
    assert '"ann"' not in cli("--db", filled, "export").stdout


def test_what_was_rewound_stays_so_in_a_thread_that_has_an_event(filled):
    export(filled, "out.jsonl")
    with opened("b.sqlite") as library:
        small(library, "chat", user_id="ann").record("user", "Hello.")
    restore("b.sqlite", "out.jsonl")
    assert contents("b.sqlite")[0] == ["Hello.", "Which glaze for my kiln?"]


def test_what_differs_from_the_stored_is_no_duplicate(filled):
    with opened(filled) as library:
        library.shelve("Ann's own.", scope="thread", owner_session_id="old")
    export(filled, "out.jsonl")
    with opened("b.sqlite") as library:
        small(library, "chat", user_id="ann").record("user", "Another.", event_id="asked")
        small(library, "old", user_id="bob").record("user", "Bob's.")
        library.user("ann").remember("Vegan.", key="diet")
    assert restore("b.sqlite", "out.jsonl", status=1)["conflicts"] == 4
    with opened("b.sqlite") as library:
        assert library.documents(session_id="old") == library.documents()
