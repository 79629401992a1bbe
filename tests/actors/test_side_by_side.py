"""What one thread waits for holds up no other."""

from concurrent.futures import ThreadPoolExecutor

from library_of_context import LibraryOfContext, RuntimeSettings
from tests.support.embedders import Words
from tests.support.programs import eventually
from tests.support.threads import small


def test_a_search_that_waits_for_its_vector_holds_up_no_other_library(tmp_path):
    slow, settings = Words(), RuntimeSettings(query_timeout_seconds=100)
    with (
        LibraryOfContext(tmp_path / "a", embedder=slow, runtime_settings=settings) as first,
        LibraryOfContext(tmp_path / "b", embedder=Words()) as second,
        ThreadPoolExecutor(2) as pool,
    ):
        held, free = small(first), small(second)
        for thread in held, free:
            thread.commit("The kiln is hot.")
            assert thread.flush(timeout=60) and thread.search("kiln")
        slow.open.clear()
        try:
            waiting = pool.submit(held.search, "hot kiln")
            eventually(lambda: "hot kiln" in slow.seen)
            for _ in range(20):  # the first may pass before the other search has begun to wait
                assert pool.submit(free.search, "hot kiln").result(10)
            assert not waiting.done()
        finally:
            slow.open.set()
