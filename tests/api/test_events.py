import functools
import threading

import pytest

from library_of_context import LibraryOfContext, RuntimeSettings, ThreadKey
from tests.support.threads import chatter, ids, shown, small

DEEP = functools.reduce(lambda inner, _: {"a": inner}, range(80), {})
BAD_CALLS = {
    "role": lambda t: t.record("narrator", "Hello."),
    "content": lambda t: t.record("user", None),
    "blank": lambda t: t.commit(" \n"),
    "length": lambda t: t.commit("x" * 16_000_001),
    "importance": lambda t: t.commit("Hello.", importance=float("nan")),
    "event_id": lambda t: t.commit("Hello.", event_id="a\nb"),
    "metadata": lambda t: t.commit("Hello.", metadata=DEEP),
    "KiB": lambda t: t.commit("Hello.", metadata={"a": "x" * 300_000}),
    "object": lambda t: t.commit("Hello.", metadata={"a": object()}),
    "occurred_at": lambda t: t.prepare("Hello.", occurred_at="last week"),
    "dialect": lambda t: t.govern([{"role": "user", "content": "Hi."}], dialect="gemini"),
    "Message 1": lambda t: t.govern([{"role": "user", "content": "Hi."}, {"content": "Hi."}]),
    "messages": lambda t: t.govern([]),
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_bad_input_names_its_cause_and_stores_nothing(library, cause):
    with pytest.raises(ValueError, match=cause if cause != "importance" else "finite"):
        BAD_CALLS[cause](small(library))
    assert library.stats()["sqlite"]["thread_events"] == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: ThreadKey("a", " "),
        lambda: ThreadKey("a" * 513, "b"),
        lambda: RuntimeSettings(max_active_threads=0),
        lambda: LibraryOfContext(":memory:"),
        lambda: LibraryOfContext("a.sqlite", embedder="unknown"),
        lambda: LibraryOfContext("a.sqlite", embedder=object()),
        lambda: LibraryOfContext("a.sqlite", redis_url="nonsense"),
    ],
)
def test_bad_settings_are_refused_before_a_file_is_made(tmp_path, make):
    with pytest.raises(ValueError):
        make()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        {"content": "No."},
        {"role": "user"},
        {"metadata": {"a": 2}},
        {"importance": 0.9},
        {"protected": True},
    ],
)
def test_an_id_cannot_be_reused_for_anything_else(library, change):
    thread, event = small(library), {"content": "Yes.", "metadata": {"a": 1}, "event_id": "e"}
    first = thread.commit(**event)
    with pytest.raises(ValueError, match=next(iter(change))):
        thread.commit(**event | change)
    assert thread.commit(**event).created_at == first.created_at
    assert thread.status()["watermarks"]["recorded_through"] == 1


def test_a_retry_after_a_release_does_not_protect_again(library):
    thread = small(library)
    thread.protect("A rule.", event_id="r")
    thread.release("r")
    assert thread.protect("A rule.", event_id="r").protected is False


@pytest.mark.parametrize(
    ("query", "finds"),
    [
        ("RX-204", True),
        ("isn't fixed", True),
        ("net/io.py", True),
        ("parse header", True),
        ("parseHeader", True),
    ]
    + [(query, False) for query in ("state:open", '"half', "(x", "NOT", "*", "", "\0")],
)
def test_a_query_is_never_read_as_syntax(library, query, finds):
    thread = small(library)
    thread.record("user", "ticket RX-204 isn't fixed in net/io.py, see parseHeader")
    assert bool(thread.search(query)) == finds


def test_a_query_of_common_words_alone_still_finds_them(library):
    thread = small(library)
    thread.record("user", "ticket RX-204 isn't fixed")
    assert thread.search("isn't")


@pytest.mark.parametrize(
    ("query", "turn"), [("发票", 1), ("鍵", 2), ("nginx", 3), ("किताब", 4), ("cafe", 5)]
)
def test_words_are_found_in_any_script(library, query, turn):
    thread = small(library)
    for text in (
        "周五把发票寄给仓库",
        "倉庫の鍵は青い箱にある",
        "重启nginx之后好了",
        "मेरी किताब मेज़ पर है",
        "Le café",
    ):
        thread.record("user", text)
    assert [match.sequence for match in thread.search(query)] == [turn]


def test_half_an_emoji_is_replaced_and_nul_is_kept(open_library):
    thread, nuls = small(open_library("minilm")), "alpha" + "\0" * 8000 + "omega"
    cut = thread.record("user", "cut \ud83e here", metadata={"k\ud83e": "\ud83e"})
    thread.record("tool", nuls, event_id="n")
    assert (cut.content, cut.metadata) == ("cut \ufffd here", {"k\ufffd": "\ufffd"})
    assert thread.flush(timeout=60)
    thread = small(open_library())
    assert thread.search("omega \ud83e")[0].event_id == "n"
    assert thread.read("n", max_chars=9000).text == nuls


def test_an_event_is_read_back_in_pages(library):
    thread, text = small(library), "".join(f"{n} " for n in range(5000))
    thread.commit(text, event_id="e")
    pages = [thread.read("e")]
    while pages[-1].next_offset:
        pages.append(thread.read("e", offset=pages[-1].next_offset))
    assert (len(pages), "".join(page.text for page in pages)) == (3, text)
    with pytest.raises(KeyError, match="no event"):
        thread.read("other")


def test_nothing_crosses_collections_by_any_route(library):
    names = {"team": "1111", "team1": "2222", "te%": "3333"}
    records = {}
    for name, code in names.items():
        thread = small(library, "main", collection=name)
        records[name] = thread.record("user", f"The locker code is {code}.").record_id
        library.shelve(f"Spare locker code {code}.", book_id="b", collection=name)
        chatter(thread, 20)
    library.forget_thread("main", collection="team")
    library.delete("b", namespace="team")
    for name in "team1", "te%":
        seen = shown(small(library, "main", collection=name).prepare("What is the locker code?"))
        assert [code for code in names.values() if code in seen] == [names[name]]
        assert ids(library.consult("locker", collection=name)) == ["b"]
        assert names[name] in library.get(records["team"], namespace=name, session_id="main").text
    assert library.get(records["team1"], namespace="team1", session_id="other") is None


def test_concurrent_writers_get_each_sequence_once(library):
    thread, sequences = small(library), []

    def write(writer):
        sequences.extend([thread.commit(f"{writer} {n}").sequence for n in range(25)])

    writers = [threading.Thread(target=write, args=[n]) for n in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert sorted(sequences) == list(range(1, 201))


def test_what_is_closed_refuses_calls(library):
    thread, other = small(library), small(library)
    thread.close()
    with pytest.raises(RuntimeError):
        thread.commit("Hello.")
    other.commit("Hello.")
    assert (library.close(), library.close()) == (True, False)
    for call in other.status, library.stats, library.open_reading_desk, lambda: small(library):
        with pytest.raises(RuntimeError, match="closed"):
            call()
