"""Loading a thread's index from the store."""

from library_of_context import RuntimeSettings
from library_of_context.recall import index
from library_of_context.store import computed
from tests.support.embedders import Words
from tests.support.threads import shown

FACT = "The spare key is under the blue flowerpot."


def test_a_thread_is_indexed_once_though_its_vectors_are_still_to_come(open_library, monkeypatch):
    monkeypatch.setattr(computed, "SEGMENT_TEXTS", 10)
    said = [FACT, *(f"Parcel {n} left the north depot on the usual van." for n in range(199))]
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    messages.append({"role": "user", "content": "Where is the spare key?"})
    embedder, settings = Words(), RuntimeSettings(query_timeout_seconds=0.05, max_active_threads=1)
    library = open_library(embedder=embedder, runtime_settings=settings)
    library.open_context_governor("another").flush()
    embedder.open.clear()
    thread = library.open_context_governor("long", token_budget=600)
    thread.govern(messages)

    read, codes_of = [], index.codes_of
    monkeypatch.setattr(index, "codes_of", lambda text: read.append(text) or codes_of(text))
    library.open_context_governor("another").status()  # so that the first must be woken
    assert FACT in shown(thread.govern(messages))
    assert len(read) < 10

    embedder.open.set()
    assert thread.flush()
    library.open_context_governor("another").status()
    assert thread.search(FACT)[0].score > 0.9  # its segment has the vectors that came later
