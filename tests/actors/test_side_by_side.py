"""What one thread waits for holds up no other."""

import subprocess
import sys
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


# Python locks a submodule before its package. So a thread that asks for one, while another is
# importing the package, can be given a module that is half made.
_DURING_AN_IMPORT = """
import sys, threading, time
from library_of_context import LibraryOfContext

def pause(event, arguments):
    if event == "import" and arguments[0] == "{module}" and not started:
        started.append(threading.Thread(target=meanwhile))
        started[0].start()
        time.sleep(1)

started, results = [], []
sys.addaudithook(pause)
{program}
started[0].join()
assert results == [True], results
"""
_READS_DATES = """
import numpy
from library_of_context.recall.dates import nearness

def meanwhile():
    results.append(nearness("yesterday", 100, numpy.array([99])) is not None)

assert nearness("Was habe ich gestern gekocht?", 100, numpy.array([99])) is not None
"""


def test_two_threads_may_be_the_first_to_read_a_date(tmp_path):
    script = _DURING_AN_IMPORT.format(module="dateparser.date", program=_READS_DATES)
    subprocess.run([sys.executable, "-c", script, tmp_path / "db.sqlite"], check=True, timeout=60)
