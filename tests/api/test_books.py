import pytest

from tests.support.dialogue import filler
from tests.support.programs import eventually
from tests.support.threads import chatter, ids, shown, small

CODE = "".join(f"def step_{n}(x):\n\tif x:\n\t\treturn  {n}\n\n" for n in range(300))


def test_a_new_book_is_found_by_meaning_at_once(open_library):
    library = open_library("minilm")
    small(library).flush(timeout=60)
    library.shelve("Invoices are due within thirty days.", book_id="money")
    library.shelve("The cat sleeps on the radiator.", book_id="cat")
    hits = library.consult("where does my kitten nap")
    assert ids(hits) == ["cat", "money"]
    assert 1 >= hits[0].score > 0.3 > hits[1].score >= 0
    assert ids(library.consult("where does my kitten nap", minimum_relevance=0.3)) == ["cat"]


def test_replacing_keeps_the_first_date_and_the_scope(library):
    first = library.shelve("The gate is red.", book_id="b")
    assert ids(library.consult("red")) == ["b"]
    second = library.shelve("The gate is green.", book_id="b")
    assert second.created_at == first.created_at < second.updated_at
    assert (ids(library.consult("red")), ids(library.consult("green"))) == ([], ["b"])
    with pytest.raises(ValueError, match="another scope"):
        library.shelve("Mine.", book_id="b", scope="team", team_id="red")
    with pytest.raises(ValueError, match="event"):
        library.shelve("Mine.", book_id=small(library).commit("Hello.").record_id)


@pytest.mark.parametrize(
    "scope",
    [
        {"scope": "thread"},
        {"scope": "team"},
        {"team_id": "red"},
        {"owner_session_id": "s"},
        {"scope": "world"},
    ],
)
def test_a_scope_needs_its_owner_and_no_other(library, scope):
    with pytest.raises(ValueError, match="scope"):
        library.shelve("Hello.", **scope)


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({"n": 1}, ["one"]),
        ({"n": True}, ["true"]),
        ({"n": ["1", 1]}, ["one", "text"]),
        ({"n": None}, []),
        ({"n": []}, []),
    ],
)
def test_filters_match_exactly(library, filters, wanted):
    for name, value in ("one", 1), ("true", True), ("text", "1"):
        library.shelve(f"A note named {name}.", book_id=name, catalog={"n": value})
    library.shelve("A note with no metadata.")
    assert sorted(ids(library.consult("note", catalog_filters=filters))) == wanted


def test_an_expired_book_is_gone_and_can_be_purged(library):
    library.shelve("A fleeting note.", book_id="b", shelf_life_seconds=0.05)
    library.shelve("A lasting note.", book_id="c", shelf_life_seconds=3600)
    eventually(lambda: ids(library.consult("note")) == ["c"])
    assert library.get("b") is None
    assert (library.purge_expired(), library.purge_expired()) == (1, 0)


def test_a_document_keeps_its_layout_and_unchanged_chapters(library):
    books = library.shelve_document(CODE, source="a.py", overlap_tokens=0, catalog={"k": 1})
    assert "".join(book.text for book in books) == CODE
    assert [b.metadata for b in books] == [
        {"k": 1, "chunk_index": n, "source": "a.py"} for n in range(len(books))
    ]
    other = library.shelve_document(CODE, source="a.py", scope="team", team_id="red")
    again = library.shelve_document(
        CODE[:-3000], source="a.py", overlap_tokens=0, catalog={"k": 1}, replace_edition=True
    )
    assert again[0] == books[0]
    assert library.stats()["sqlite"]["records"] == len(again) + len(other)
    assert "\tif x:\n\t\treturn  7\n" in shown(library.open_context_governor("t").prepare("step_7"))


def test_promotion_copies_an_event_for_the_project(library):
    event = small(library, "one").commit("The gate word is quince.")
    with pytest.raises(KeyError):
        library.promote_book("unknown", target_scope="project")
    with pytest.raises(PermissionError):
        library.promote_book(event.record_id, target_scope="project", source_session_id="two")
    copy = library.promote_book(
        event.record_id, target_scope="team", target_team_id="red", source_session_id="one"
    )
    assert copy.metadata["promoted_from_owner_session_id"] == "one"
    assert "quince" in shown(small(library, "two", team_ids=["red"]).prepare("The gate word?"))
    assert "quince" not in shown(small(library, "two").build_prompt())


def test_a_pin_beats_a_filter_and_a_small_desk(library):
    library.shelve(f"Pinned. {filler(2000)}", book_id="pin")
    library.shelve("The kiln is hot.", book_id="kiln", catalog={"k": 1})
    laid = library.open_reading_desk().lay_out(
        "kiln", session_id="s", token_budget=300, keep_open=["pin"], catalog_filters={"k": 1}
    )
    assert ids(laid.hits) == ["pin", "kiln"]
    assert laid.token_count <= 300


def test_a_watch_follows_new_books_and_the_latest_subject(library):
    with library.open_reading_desk() as desk:
        assert desk.start_periodic("s", "kiln", interval_seconds=0.02).hits == []
        library.shelve("The kiln is hot.", book_id="kiln")
        eventually(lambda: ids(desk.current_books(session_id="s").hits) == ["kiln"])
        assert desk.change_subject("glaze", session_id="s").swapped_out == ["kiln"]
        library.shelve("The glaze is blue.", book_id="glaze")
        eventually(lambda: ids(desk.current_books(session_id="s").hits) == ["glaze"])
        assert [watch["focus"] for watch in desk.status()] == ["glaze"]
    desk = library.open_reading_desk()
    assert (desk.status(), desk.stop_periodic("s")) == ([], False)
    assert "blue" in desk.current_books(session_id="s").context


def test_a_recalled_event_is_the_record_that_its_id_fetches(library):
    thread = small(library)
    thread.record("user", "The kiln is in the east shed.", metadata={"topic": "pots"})
    chatter(thread)
    hit = next(h for h in thread.prepare("Where is the kiln?").desk.hits if "kiln" in h.record.text)
    assert hit.record == library.get(hit.record.id, scopes=["thread"], session_id="thread")


def test_each_prompt_has_hits_of_its_own_for_all_that_it_carries(library):
    thread = small(library, recent_token_budget=None, token_budget=4000)
    thread.record("user", "The kiln is fired on Mondays.", metadata={"tags": ["kiln"]})
    chatter(thread, 300)
    for name in "glaze", "wheel", "clay":
        library.shelve(f"The {name} is kept in the shed.", book_id=name)
    for subject in "kiln", "glaze", "wheel", "clay":
        if subject == "clay":
            library.delete("glaze")
        prompt = thread.prepare(f"What did we say about the {subject}?")
        thread.commit("See above.")
        hits = {hit.record.text: hit.record.metadata for hit in prompt.desk.hits}
        assert all(text in shown(prompt) for text in hits)
        assert hits["The kiln is fired on Mondays."]["tags"] == ["kiln"]
        hits["The kiln is fired on Mondays."]["tags"].append("changed by the caller")
    assert {"wheel", "clay"} <= set(ids(prompt.desk.hits)) and "glaze is" not in shown(prompt)
    assert [citation.marker for citation in prompt.citations] == ["[1]", "[2]"]
