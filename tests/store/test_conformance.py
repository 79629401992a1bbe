"""What every store must do. It speaks only the protocol, through two handles on one database."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from library_of_context.dialects.messages import emptied
from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import InputError, StaleError
from library_of_context.model.events import Event, session_digest
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note
from library_of_context.model.values import ContextScope, ThreadKey
from library_of_context.paging.layout import Layout
from library_of_context.paging.records import Request, encode_request
from library_of_context.store import writes
from library_of_context.store.archive import BookLine, EventLine, UserLine
from library_of_context.store.computed import OUTLINE_SEGMENTS, SEGMENT_CHARS, SEGMENT_TEXTS
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from library_of_context.store.values import Cursor, Seen, Segment, Unsealed

KEY, OTHER = ThreadKey("c", "t"), ThreadKey("c", "other")
THREAD, USER = CorpusKey.of_thread(KEY), CorpusKey.of_user("c", "ann")
PROJECT = Shelf(ContextScope.PROJECT)
SHELF = CorpusKey.of_shelf("c", PROJECT)
AWKWARD = "NUL \0, quotes \"'\\, 仓库 and 🪴"


@pytest.fixture
def store(database):
    with closing(open_store(location(database))) as opened:
        yield opened


@pytest.fixture
def second(store, database):
    with closing(open_store(location(database))) as opened:
        yield opened


def commit(store, write):
    (outcome,) = store.commit([write], durable=True)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def event(sequence, content="text", **fields):
    fields = {"role": "user", "occurred_at": 100.0, "created_at": 200.0, "tokens": 2, **fields}
    return Event(
        sequence=sequence, event_id=f"e{sequence}", content=content, fingerprint=-sequence, **fields
    )


def head(store, key=KEY):
    return store.changes(key, Seen())


def change(store, key=KEY, **fields):
    version = found.version if (found := head(store, key)) else 0
    return commit(store, writes.ChangeThread(key, version, **fields))


def append(store, *contents, key=KEY, user_id=None, **fields):
    first = found.length + 1 if (found := head(store, key)) else 1
    new = tuple(event(n, content, **fields) for n, content in enumerate(contents, first))
    change(store, key, events=new, user_id=user_id)
    return new


def book(name, text="text", shelf=PROJECT, **fields):
    fields = {"source": "s", "created_at": 1.0, "updated_at": 1.0, "tokens": 1, **fields}
    return Book(collection="c", id=name, shelf=shelf, text=text, **fields)


def shelve(store, *books, **fields):
    return commit(store, writes.ShelveBooks("c", books, **fields))


def adopt(store, name="model"):
    known = store.models()
    number = next((model.id for model in known if model.name == name), None)
    return commit(store, writes.AdoptModel(number, name, b"pr", len(known)))


def lease(store, model, worker=1, seconds=60, most=5000, corpus=None):
    return commit(store, writes.LeaseJobs(worker, model, seconds, most, 10**7, corpus))


def finish(store, model, jobs):
    done = tuple(writes.Done(job, job.content.encode(), 7) for job in jobs)
    commit(store, writes.FinishJobs(model, done, 300.0))


def texts(store, corpus):
    return [text.text for text in store.texts_since(corpus, Cursor(), 0).texts]


@pytest.mark.parametrize(
    "native",
    [
        None,
        {"role": "user", "content": "text"},
        {"content": "text", "role": "user"},
        {"role": "function", "content": "text"},
        {"role": "user", "content": [{"type": "text", "text": "text"}]},
    ],
)
def test_a_providers_form_comes_back_in_its_own_order(store, native):
    (given,) = append(store, "text", dialect=native and "openai", native=native)
    assert repr(store.events(KEY, [1])) == repr([given])


def test_an_event_comes_back_as_it_was_given_through_any_handle(store, second):
    native = {"role": "tool", "content": AWKWARD, "tool_call_id": "1"}
    given = event(1, AWKWARD, role="tool", metadata={AWKWARD: [1]}, dialect="openai", native=native)
    committed = change(store, events=(given, event(2, tokens=None, protected=True)))
    assert (committed.version, committed.watermarks.pending_events) == (1, 2)
    assert second.events(KEY, [1, 9]) == second.events_by_id(KEY, ["e1", "none"]) == [given]
    assert [header.fingerprint for header in second.headers(KEY, 1, 9)] == [-1, -2]
    assert second.tokens(KEY, ((1, 2),)) == (2, [2])
    assert [e.sequence for e in head(second).protected] == [2]
    assert second.sessions_with_digest("c", session_digest(KEY.session_id)) == [KEY.session_id]
    assert second.events(ThreadKey("another", "t"), [1]) == []


def test_a_stale_write_fails_alone_and_changes_nothing(store, second):
    append(second, "first")
    outcomes = store.commit(
        [
            writes.ChangeThread(KEY, 0, (event(1, "late"),)),
            writes.ChangeThread(OTHER, 0, (event(1, "other"),)),
            writes.EraseThread(KEY, 0, ()),
        ],
        durable=True,
    )
    assert [isinstance(outcome, StaleError) for outcome in outcomes] == [True, False, True]
    assert (texts(store, THREAD), head(store, OTHER).length) == (["first"], 1)


def test_writers_that_race_give_one_order_with_no_gap(store, second):
    def write(handle):
        for number in range(40):
            while True:
                seen = head(handle)
                version, length = (seen.version, seen.length) if seen else (0, 0)
                new = event(length + 1, f"{id(handle)} {number}")
                (outcome,) = handle.commit(
                    [writes.ChangeThread(KEY, version, (new,))], durable=False
                )
                if not isinstance(outcome, StaleError):
                    break

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [store, second]))
    assert len(set(texts(store, THREAD))) == head(store).length == 80
    assert store.problems() == []


def test_changes_tell_a_reader_only_what_it_has_not_seen(store):
    assert head(store) is None
    append(store, "one", protected=True)
    state = ThreadState(path=((1, 1),), through=1)
    change(store, state=state, released=(1,), aliases=((5, 1),), tombstones=((6, 2),))
    assert (head(store).state, head(store).protected) == (state, ())
    assert (store.aliases(KEY), store.tombstones(KEY)) == ([(5, 1)], {6: 2})
    assert store.changes(KEY, Seen(2, 0, 7)) is None
    commit(store, writes.RecordRequest(KEY, 0, 7, b"\0record", {3: AWKWARD}, ((8, 0),)))
    assert store.changes(KEY, Seen(2, 0, 7)) is None
    assert store.changes(KEY, Seen(2, 0, 8)).last_request == b"\0record"
    assert store.changes(KEY, Seen(2, 1, 8)) is None
    assert (store.requests(KEY), store.system_texts(KEY)) == ([(1, b"\0record")], {3: AWKWARD})


def test_an_erased_event_takes_all_that_was_made_from_it(store):
    model = adopt(store)
    secret, _ = append(store, "secret", "kept")
    record = encode_request(Request(0, "text", Layout(), (), (), (3,), 100, {}, 0))
    finish(store, model, lease(store, model))
    shelve(store, copy := book("copy", "secret", origin=("t", 1)))
    commit(store, writes.RecordRequest(KEY, 0, 7, record, {3: "secret"}))
    assert [b.id for b in change(store, erased=(emptied(secret),)).erased_books] == ["copy"]
    commit(store, writes.RecordRequest(KEY, 0, 7, record, {3: "secret"}))
    assert (head(store).erasures, store.system_texts(KEY), len(store.requests(KEY))) == (1, {}, 1)
    assert store.texts_since(THREAD, Cursor(), model).vectors == [(2, b"kept")]
    assert shelve(store, copy, only_new=True).stored == []
    with pytest.raises(StaleError):
        shelve(store, copy, copied_from=(THREAD, 0))
    assert "secret" not in repr(list(store.export(None, None)))


def test_an_erased_thread_starts_again_but_its_version_does_not(store):
    append(store, "secret", user_id="ann")
    own = book("own", shelf=Shelf(ContextScope.THREAD, "t"))
    shelve(store, own, book("copy", promoted_from="t"), book("kept"))
    jobs = lease(store, None)
    gone = commit(store, writes.EraseThread(KEY, 1, ((9, 1),)))
    assert {b.id for b in gone} == {"own", "copy"}
    after = head(store)
    assert (after.version, after.erasures, after.length, after.user_id) == (2, 1, 0, None)
    assert (store.sessions("c"), store.threads("c", None, 9, None), texts(store, USER)) == ([],) * 3
    append(store, "new")
    finish(store, None, jobs)
    assert (store.watermarks(KEY).pending_events, store.tombstones(KEY)) == (1, {9: 1})


def test_books_are_replaced_by_id_and_by_source(store):
    first, kept = shelve(store, book("a", AWKWARD, metadata={"k": 1}), book("b")).stored
    assert store.book("c", "a") == first and store.book("another", "a") is None
    shelved = shelve(store, book("b", updated_at=5.0), book("c"), replaces=(PROJECT, "s"))
    assert (shelved.stored[0], shelved.replaced) == (kept, [first])
    (edited,) = shelve(store, book("b", "edited", created_at=9.0, metadata={"k": 2})).stored
    assert (edited.created_at, edited.key > shelved.stored[1].key) == (1.0, True)
    assert store.books("c", [kept.key, edited.key], 0) == [edited]
    assert store.books("another", [edited.key], 0) == []
    assert sorted(store.book_keys(SHELF)) == [shelved.stored[1].key, edited.key]
    assert store.catalogs(SHELF, shelved.stored[1].key) == [(edited.key, {"k": 2})]
    assert [tuple(source) for source in store.sources("c", [PROJECT])] == [(PROJECT, "s", 2, 1.0)]
    assert [b.id for b in store.books_of_source("c", PROJECT, "s")] == ["c", "b"]
    with pytest.raises(InputError):
        shelve(store, book("new"), book("b", shelf=Shelf(ContextScope.TEAM, "red")))
    assert store.book("c", "new") is None


def test_books_are_deleted_only_from_the_named_shelves_or_when_expired(store):
    _, short = shelve(store, book("a"), book("short", expires_at=50.0)).stored
    assert commit(store, writes.DeleteBooks("c", ("a",), (Shelf(ContextScope.TEAM, "x"),))) == []
    assert [b.id for b in commit(store, writes.DeleteBooks("c", ("a", "z"), (PROJECT,)))] == ["a"]
    assert (store.books("c", [short.key], 49), store.books("c", [short.key], 50)) == ([short], [])
    assert commit(store, writes.DeleteExpired(50)) == [short]
    assert (store.cursors([SHELF])[0].erasures, store.backlog(None)) == (2, (False, False))


def test_a_job_is_leased_to_one_worker_until_its_lease_ends(store, second):
    model = adopt(store)
    append(store, "one", "two", "three", tokens=None)
    (oldest,) = lease(store, model, most=1, corpus=THREAD)
    (newest,) = lease(second, model, worker=2, seconds=0.05, most=1)
    assert (oldest.content, newest.content, oldest.role, oldest.uncounted) == (
        "one",
        "three",
        "user",
        True,
    )
    time.sleep(0.06)
    commit(store, writes.ResumeJobs())
    taken = lease(store, model, worker=3)
    assert [job.content for job in taken] == ["three", "two"]
    commit(second, writes.RenewLeases(2, (newest,), 0))  # no longer its own
    assert lease(store, model) == [] and store.next_job_in(with_model=True) > 1
    commit(store, writes.RenewLeases(1, (oldest,), 0))
    finish(store, model, taken)
    assert tuple(store.watermarks(KEY).to_dict().values()) == (3, 0, 0, 1, 0)
    finish(store, model, lease(store, model))
    assert store.next_job_in(with_model=True) is None
    assert {(e.tokens, e.indexed_at) for e in store.events(KEY, [1, 2, 3])} == {(7, 300.0)}


def test_a_failed_job_holds_the_watermark_until_it_is_retried(store):
    append(store, "one")
    (job,) = lease(store, None)
    commit(store, writes.PutOffJob(job, "choked", None, True))
    assert (store.backlog(THREAD), lease(store, None)) == ((False, True), [])
    assert store.failures(KEY, 9) == [
        {"event_id": "e1", "sequence": 1, "attempts": 1, "error": "choked"}
    ]
    assert store.counts("c")["failed_embeddings"] == 1
    assert [commit(store, writes.RetryJob(KEY, 1)) for _ in range(2)] == [True, False]
    assert store.backlog(THREAD) == (True, False)


def test_only_the_current_model_embeds_and_it_misses_nothing(store):
    first = adopt(store)
    append(store, "one")
    (shelved,) = shelve(store, book("a", "two")).stored
    assert store.waiting_texts(SHELF, 5) == [(shelved.key, "two")]
    finish(store, None, lease(store, None))
    assert (store.backlog(None).working, store.next_job_in(with_model=False)) == (False, None)
    jobs = lease(store, first)
    assert len(jobs) == 2
    with pytest.raises(StaleError):
        commit(store, writes.AdoptModel(None, "late", b"", 0))
    latest = adopt(store, "latest")
    finish(store, first, jobs)
    assert lease(store, first) is None
    finish(store, latest, lease(store, latest))
    assert store.texts_since(THREAD, Cursor(), latest).vectors == [(1, b"one")]
    assert store.texts_since(THREAD, Cursor(), first).vectors == []


@pytest.mark.parametrize("corpus", [THREAD, USER])
def test_a_segment_is_kept_until_a_text_in_it_is_erased(store, corpus):
    model = adopt(store)
    new = append(store, *map(str, range(SEGMENT_TEXTS + 1)), user_id="ann")
    assert store.unsealed(1) is None
    finish(store, model, lease(store, model))
    cursor, (whole, newest), _ = store.outline(corpus, 1)
    found = store.texts_in(corpus, whole, model)
    assert (len(found.texts), len(found.vectors)) == (SEGMENT_TEXTS,) * 2
    assert len(store.texts_in(corpus, newest, model).texts) == 1
    while place := store.unsealed(1):
        commit(store, writes.SaveSegment(place, store.cursors([place.corpus])[0], 1, b"\0data "))
    assert store.outline(corpus, 1).segments[0] == whole._replace(data=b"\0data ")
    assert store.outline(corpus, 2).segments[0] == whole and store.unsealed(2)
    change(store, erased=(emptied(new[-1]),))
    assert store.outline(corpus, 1).segments[0].data
    change(store, erased=(emptied(new[0]),))
    commit(store, writes.SaveSegment(Unsealed(corpus, whole.first, whole.last), cursor, 1, b"late"))
    assert store.outline(corpus, 1).segments[0] == Segment(whole.first, whole.last, None)


def test_a_long_outline_comes_in_parts(store):
    append(store, *["x" * SEGMENT_CHARS] * (OUTLINE_SEGMENTS + 1), "tail")
    first = store.outline(THREAD, 1)
    assert [s.last for s in first.segments] == [*range(1, OUTLINE_SEGMENTS + 1)]
    rest = store.outline(THREAD, 1, OUTLINE_SEGMENTS)
    assert [s.first for s in rest.segments] == [OUTLINE_SEGMENTS + 1, OUTLINE_SEGMENTS + 2]
    assert (first.is_last, rest.is_last) == (False, True)
    assert store.outline(THREAD, 1, OUTLINE_SEGMENTS + 1).segments == rest.segments[1:]


def test_vectors_outlive_a_segment_that_has_a_copy_of_them(store):
    def vectors(corpus):
        return store.texts_in(corpus, Segment(1, 2 * SEGMENT_TEXTS, None), model).vectors

    model = adopt(store)
    new = append(store, *map(str, range(SEGMENT_TEXTS)))
    finish(store, model, lease(store, model))
    place = store.unsealed(1)
    before = vectors(place.corpus)
    copy = b"".join(data for _, data in before)
    for version in 1, 2:
        cursor = store.cursors([place.corpus])[0]
        commit(store, writes.SaveSegment(place, cursor, version, b"head" * version + copy))
        assert vectors(place.corpus) == before
    append(store, "after the login", user_id="ann")
    assert [data for _, data in vectors(USER)] == [data for _, data in before]
    assert sorted(store.texts_since(place.corpus, Cursor(), model).vectors) == before
    change(store, erased=(emptied(new[0]),))
    assert vectors(place.corpus) == before[1:]


def test_a_users_corpus_follows_their_threads(store):
    model = adopt(store)
    append(store, "before the login")
    finish(store, model, lease(store, model))
    append(store, "other chat", key=OTHER, user_id="ann")
    cursor = store.cursors([USER])[0]
    append(store, "after", user_id="ann")
    append(store, "a rule", role="system")
    append(store, "a stranger's", key=ThreadKey("c", "bob's"), user_id="bob")
    news = store.texts_since(USER, cursor, model)
    assert [(t.text, t.origin) for t in news.texts] == [("before the login", "t"), ("after", "t")]
    assert news.vectors == [(news.texts[0].key, b"before the login")]
    assert [text.sequence for text in news.texts] == [1, 2]
    keys = [text.key for text in news.texts]
    change(store, state=ThreadState(abandoned=((2, 2),)))
    assert [(e.thread, e.event.sequence) for e in store.user_events("c", keys)] == [(KEY, 1)]
    assert store.cursors([USER])[0].erasures > cursor.erasures
    assert texts(store, USER) == ["other chat", "before the login"]


def test_threads_are_listed_newest_first_in_pages(store):
    for number, name in enumerate("abc"):
        append(
            store, f"Chat  {name}", key=ThreadKey("c", name), user_id="ann", occurred_at=number // 2
        )
    append(store, "Hello", role="assistant", occurred_at=999.0)
    first, second = store.threads("c", "ann", 2, None)
    assert (first.session_id, first.title, first.event_count, second.session_id) == (
        "c",
        "Chat c",
        1,
        "b",
    )
    assert [t.session_id for t in store.threads("c", "ann", 2, (second.updated_at, "b"))] == ["a"]
    everyone = store.threads("c", None, 2, None)
    assert [(t.user_id, t.updated_at) for t in everyone] == [(None, 200.0), ("ann", 1.0)]
    assert store.threads("c", "nobody", 9, None) == store.threads("another", "ann", 9, None) == []


def test_a_user_is_exported_alone_and_erased_after_their_threads(store):
    notes = (Note("diet", AWKWARD, 1.0),)
    commit(store, writes.SetNotes("c", "ann", 0, notes))
    with pytest.raises(StaleError):
        commit(store, writes.SetNotes("c", "ann", 0, ()))
    append(store, "hers", user_id="ann")
    append(store, "his", key=OTHER, user_id="bob")
    shelve(store, book("copy", "her copy", origin=("t", 1)), book("everyone's"))
    lines = list(store.export("c", "ann"))
    assert [(x.event.content, x.user_id) for x in lines if isinstance(x, EventLine)] == [
        ("hers", "ann")
    ]
    assert [x.book.id for x in lines if isinstance(x, BookLine)] == ["copy"]
    assert lines[-1] == list(store.export(None, None))[-1] == UserLine("c", "ann", notes)
    for write in writes.EraseUser("c", "ann"), writes.EraseCollection("c"):
        with pytest.raises(StaleError):
            commit(store, write)
    commit(store, writes.EraseThread(KEY, 1, ()))
    commit(store, writes.EraseUser("c", "ann"))
    assert store.notes("c", "ann").notes == () and store.sessions("c") == ["other"]
    commit(store, writes.EraseThread(OTHER, 1, ()))
    assert [b.id for b in commit(store, writes.EraseCollection("c"))] == ["everyone's"]
    assert store.scrub() and not any(store.counts("c").values())


def test_compaction_keeps_all_that_is_stored(store):
    new = append(store, "gone " * 100_000, "kept")
    change(store, erased=(emptied(new[0]),))
    store.compact()
    assert store.events(KEY, [2]) == [new[1]] and store.problems() == []
