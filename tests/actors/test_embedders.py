"""An embedder that fails, hangs or changes never takes the library with it."""

import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from library_of_context import RuntimeSettings
from library_of_context.actors.base import new_future
from library_of_context.actors.embedding.backlog import Backlog, Order
from library_of_context.actors.embedding.client import Embeddings
from library_of_context.actors.indexer import Indexer
from library_of_context.actors.search.corpus_index import CorpusIndex
from tests.support.embedders import Words, raising
from tests.support.programs import eventually
from tests.support.threads import chatter, shown, small

FAULTS = {
    "raises": raising(OSError("out of memory")),
    "exits": raising(SystemExit()),
    "too few rows": lambda texts: [],
    "wrong size": lambda texts: [[1.0]] * len(texts),
    "not finite": lambda texts: [[float("nan")] * 64] * len(texts),
    "not numbers": lambda texts: "vectors",
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_broken_embedder_shows_in_status_and_words_carry_on(open_library, fault, from_the_start):
    embedder = Words()
    embedder.fault = FAULTS[fault] if from_the_start else None
    thread = small(library := open_library(embedder))
    thread.flush()
    embedder.fault = FAULTS[fault]
    thread.record("user", "The kiln fires at 1240 degrees.", event_id="e")
    assert not thread.flush(timeout=60)
    status = thread.status()
    assert (status["watermarks"]["indexed_through"], status["watermarks"]["failed_events"]) == (
        0,
        1,
    )
    assert {"event_id": "e", "attempts": 3}.items() <= status["failed_events"][0].items()
    assert library.stats()["embedder"]["search"] == "words only"
    assert thread.search("kiln")
    with pytest.raises(TimeoutError):
        thread.build_prompt(strict_freshness=True)
    embedder.fault = None
    assert thread.retry_failed("e") and thread.flush(timeout=60)
    assert library.stats()["embedder"]["state"] == "ready"


def test_one_bad_text_is_quarantined_alone_and_is_not_quoted(open_library):
    embedder = Words()
    embedder.fault = raising(ValueError("cannot read hemlock"), only_for="hemlock")
    thread = small(open_library(embedder))
    for text in "One.", "hemlock", "Three.":
        thread.commit(text, event_id=text)
    assert not thread.flush(timeout=60)
    thread = small(open_library(Words()))
    assert not thread.flush(timeout=60)
    assert list(thread.status()["watermarks"].values()) == [3, 1, 1, 0, 1]
    assert "hemlock" not in thread.status()["last_error"]


def test_what_an_outage_held_up_is_indexed_at_the_next_start(open_library):
    embedder = Words()
    embedder.fault = raising(OSError())
    thread = small(open_library(embedder))
    thread.commit("One.")
    assert not thread.flush(timeout=60)
    thread = small(open_library(Words()))
    eventually(thread.flush)


def test_a_hung_embedder_is_left_behind_and_service_returns(open_library):
    embedder, settings = (
        Words(),
        RuntimeSettings(query_timeout_seconds=0.1, embed_timeout_seconds=0.5),
    )
    thread = small(library := open_library(embedder, runtime_settings=settings))
    thread.record("user", "The kiln fires at 1240 degrees.")
    chatter(thread)
    eventually(thread.flush)
    stuck, embedder.open = embedder.open, type(embedder.open)()
    assert "1240" in shown(thread.prepare("How hot is the kiln?", event_id="e"))
    eventually(lambda: library.stats()["embedder"]["search"] == "words only")
    stuck, embedder.open = embedder.open, stuck  # new calls pass; the old ones never return
    eventually(lambda: (thread.retry_failed("e"), thread.flush())[1])
    stuck.set()


def test_a_model_that_cannot_load_leaves_words_and_is_caught_up_later(
    open_library, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    thread = small(library := open_library(f"st:{tmp_path}"))
    thread.commit("The kiln is hot.")
    assert thread.flush(timeout=60) and thread.search("kiln")
    assert "`models` extra" in library.stats()["embedder"]["error"]
    assert small(open_library(embedder := Words())).flush(timeout=60)
    assert "The kiln is hot." in embedder.seen


@pytest.mark.parametrize("other", [Words(16), Words(8, salt="another")], ids=["size", "model"])
def test_another_model_embeds_everything_again_and_never_meets_old_vectors(open_library, other):
    thread = small(library := open_library(Words(8)))
    thread.commit("alpha beta")
    library.shelve("gamma delta")
    eventually(lambda: not library.stats()["sqlite"]["pending_embeddings"])
    other.fault = raising(OSError(), only_for="alpha beta")
    thread = small(library := open_library(other))
    library.reembed()
    assert not thread.flush(timeout=60)
    assert [m.score < 0.7 for m in thread.search("beta alpha")] == [True]
    other.fault = None
    assert thread.retry_failed(thread.build_prompt().recent_event_ids[0]) and thread.flush(
        timeout=60
    )
    assert thread.search("beta alpha")[0].score > 0.9
    assert library.consult("delta gamma")[0].vector_score > 0.99


def test_the_same_model_embeds_nothing_twice(open_library):
    embedder = Words()
    thread = small(open_library(embedder))
    chatter(thread)
    thread.flush(timeout=60)
    thread.prepare("Which van took the parcel?")
    thread.flush(timeout=60)
    assert small(open_library(embedder)).flush(timeout=60)
    stored = [text for text in embedder.seen if "van" in text]
    assert len(stored) == len(set(stored)) == 41


def test_a_woken_thread_does_not_embed_its_last_turn_again(open_library):
    embedder = Words()
    thread = small(open_library(embedder))
    chatter(thread)
    thread.prepare("Which van took the parcel?")
    thread.commit("The red one.")
    assert thread.flush(timeout=60)
    woken = small(open_library(embedder))
    assert woken.flush(timeout=60)
    woken.prepare("And who drove it there?")
    assert "And who drove it there?" in embedder.seen
    assert embedder.seen.count("Which van took the parcel?") == 1


def test_queries_that_never_end_do_not_hold_indexing_back(open_library):
    library = open_library(words := Words())
    crowd = [small(library, f"asker-{n}") for n in range(6)]
    for thread in crowd:
        thread.commit("Hello.")
        assert thread.flush(timeout=60)
    words.fault = lambda _: time.sleep(0.01)
    over = threading.Event()

    def ask(thread):
        while not over.is_set():
            thread.search(uuid.uuid4().hex)

    with ThreadPoolExecutor(len(crowd)) as pool:
        try:
            asking = pool.map(ask, crowd)
            eventually(lambda: len(words.seen) > 20)
            (late := small(library)).commit("Stored among the queries.")
            eventually(lambda: late.status()["watermarks"]["indexed_through"] == 1)
        finally:
            over.set()
        list(asking)


def test_a_search_waits_one_timeout_in_all_though_a_book_is_new(open_library, monkeypatch):
    monkeypatch.setattr(Indexer, "on_timer", lambda _: None)
    library = open_library(Words(), runtime_settings=RuntimeSettings(query_timeout_seconds=30))
    small(library).flush(timeout=60)
    deadlines, query = [], Embeddings.query

    def noted(*arguments, **options):
        pending = query(*arguments, **options)
        deadlines.append(pending.deadline)
        return pending

    monkeypatch.setattr(Embeddings, "query", noted)
    library.shelve("The rake is in the north shed.")
    assert library.consult("Where is the rake kept?")[0].vector_score > 0
    assert len(deadlines) == 2 and len(set(deadlines)) == 1


def test_a_book_whose_vector_is_stored_during_a_search_is_found_by_it(open_library, monkeypatch):
    words, current, indexing = Words(), CorpusIndex.current, threading.Event()
    work = Indexer.on_timer
    monkeypatch.setattr(
        Indexer, "on_timer", lambda it: work(it) if indexing.is_set() else it.wake_in(0.01)
    )
    library = open_library(words, runtime_settings=RuntimeSettings(query_timeout_seconds=30))
    small(library).flush(timeout=60)

    def then_indexed(shelf, model):
        index = current(shelf, model)
        indexing.set()
        eventually(lambda: not library.stats()["sqlite"]["pending_embeddings"])
        return index

    monkeypatch.setattr(CorpusIndex, "current", then_indexed)
    library.shelve("The rake is in the north shed.")
    assert library.consult("Where is the rake kept?")[0].vector_score > 0


def test_a_query_goes_ahead_of_the_backlog_of_an_embedder_that_takes_one_call(open_library):
    words = Words()
    library = open_library(words, runtime_settings=RuntimeSettings(query_timeout_seconds=0.8))
    library.shelve("alpha beta")
    eventually(lambda: not library.stats()["sqlite"]["pending_embeddings"])
    calls = []
    words.fault = lambda texts: calls.append(texts) or time.sleep(0.05 * len(texts))
    text = " ".join(f"Sentence number {n}." for n in range(4000))
    library.shelve_document(text, source="long", collection="other")
    eventually(lambda: len(calls) > 2)
    library.consult("beta alpha")
    eventually(lambda: ["beta alpha"] in calls)
    assert (
        max(map(len, calls)) <= 4
        and library.stats(namespace="other")["sqlite"]["pending_embeddings"]
    )


def test_two_workers_share_one_order_of_the_backlog():
    backlog = Backlog(query_seconds=1)
    for texts in 1, 2, 4, 8:
        backlog.record_time(texts, 0.001)
    backlog.add(Order(list("abcde"), new_future()))
    assert [backlog.next_slice(2).texts for _ in range(2)] == [list("abc"), list("de")]


def test_no_more_queries_wait_than_the_limit(open_library):
    settings = RuntimeSettings(max_waiting_requests=2, query_timeout_seconds=60)
    library = open_library(words := Words(), runtime_settings=settings)
    assert small(library).flush(timeout=60)
    words.open.clear()
    embeddings = library._runtime._actors()._services.embeddings
    *taken, refused = (embeddings.query([f"query {n}"]) for n in range(4))
    assert refused.result() is None
    words.open.set()
    assert all(pending.result() for pending in taken)


def test_a_query_that_nobody_waits_for_any_more_is_not_embedded(open_library, monkeypatch):
    monkeypatch.setattr(Embeddings, "_stalled", lambda _: False)
    words = Words()
    thread = small(open_library(words, runtime_settings=RuntimeSettings(query_timeout_seconds=0.2)))
    thread.commit("The kiln is hot.")
    assert thread.flush(timeout=60)
    words.open.clear()
    assert thread.search("first kiln") and thread.search("second kiln")
    words.open.set()
    eventually(lambda: thread.search("third kiln") and "third kiln" in words.seen)
    assert "second kiln" not in words.seen


def test_a_query_alone_shows_that_the_embedder_fails_hangs_and_is_back(open_library):
    settings = RuntimeSettings(query_timeout_seconds=0.5, embed_timeout_seconds=1)
    thread = small(library := open_library(words := Words(), runtime_settings=settings))
    thread.commit("The kiln is hot.")
    assert thread.flush(timeout=60)

    def state_after(subject):
        assert thread.search(f"kiln {subject}")
        return library.stats()["embedder"]["state"]

    words.fault = raising(OSError())
    eventually(lambda: state_after("broken") == "failing")
    words.fault = None
    eventually(lambda: state_after("mended") == "ready")
    stuck, words.open = words.open, threading.Event()
    eventually(lambda: state_after("hung") != "ready")
    stuck, words.open = words.open, stuck  # new calls pass; the old one does not return
    eventually(lambda: state_after("anew") == "ready")
    stuck.set()
