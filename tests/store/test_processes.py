"""Several processes on one database."""

import os
import subprocess
import sys

import pytest

from library_of_context import LibraryOfContext
from tests.support.embedders import Words
from tests.support.programs import PATIENCE, cli, cli_json, eventually, stored_bytes
from tests.support.threads import chatter, shown, small

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def start(script, *arguments):
    opening = "import os, sys\nfrom library_of_context import LibraryOfContext\n"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", opening + script, *map(str, arguments)]
    return subprocess.Popen(command, text=True, **pipes)


def output(process):
    try:
        out, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return out


def test_processes_that_open_a_new_file_together_give_one_order(database, open_library):
    script = """
with LibraryOfContext(sys.argv[1], embedder="none") as library:
    thread = library.open_context_governor("thread")
    for number in range(60):
        print(thread.record("user", f"{sys.argv[2]} {number}").sequence)
        open(f"{sys.argv[1]}-shm", "rb").close()  # as a file tool does, dropping POSIX locks
"""
    writers = [start(script, database, name) for name in "abc"]
    sequences = [list(map(int, output(writer).split())) for writer in writers]
    assert all(some == sorted(some) for some in sequences)
    assert sorted(number for some in sequences for number in some) == list(range(1, 181))
    assert small(open_library()).build_prompt().event_count == 180


def test_an_erasure_by_a_command_is_at_once_true_in_a_running_library(library, database):
    thread, desk = small(library), library.open_reading_desk()
    thread.record("user", "The gate word is marzipan.", event_id="e")
    library.shelve("The gate code is nougat.", book_id="b")
    chatter(thread)
    assert all(
        w in shown(thread.prepare("The gate word and code?")) for w in ("marzipan", "nougat")
    )
    cli("--db", database, "forget", "thread", "--event", "e")
    cli("--db", database, "discard", "b")
    seen = [desk.current_books(session_id="thread"), thread.search("gate"), thread.read("e")]
    seen += [library.consult("gate"), thread.prepare("The gate again?"), stored_bytes(database)]
    assert "marzipan" not in str(seen) and "nougat" not in str(seen)


def test_each_text_is_embedded_once_though_two_libraries_work(database):
    embedders = Words(), Words()
    with (
        LibraryOfContext(database, embedder=embedders[0]) as first,
        LibraryOfContext(database, embedder=embedders[1]) as second,
    ):
        for number in range(200):
            small((first, second)[number % 2]).commit(f"Parcel {number}.")
        assert small(first).flush(timeout=60) and small(second).flush(timeout=60)
    seen = [text for embedder in embedders for text in embedder.seen if "Parcel" in text]
    assert len(seen) == len(set(seen)) == 200


def test_a_command_leaves_the_databases_own_embedder_in_place(open_library, database):
    library = open_library(Words())
    library.shelve("The kiln is hot.")
    assert "words alone" in cli("--db", database, "consult", "kiln").stderr
    library.shelve("alpha beta")
    eventually(lambda: library.consult("beta alpha")[0].vector_score > 0.99)
    assert library.stats()["embedder"]["state"] == "ready"


@forks
@pytest.mark.parametrize("pause", [0, 0.1], ids=["at once", "while the model loads"])
def test_a_library_opened_before_a_fork_works_in_both(database, pause):
    script = """
import threading, time
library = LibraryOfContext(sys.argv[1])
thread = library.open_context_governor("t")
first = threading.Thread(target=thread.prepare, args=["The first turn, about kilns."])
first.start()
time.sleep(float(sys.argv[2]))
if (child := os.fork()) == 0:
    with LibraryOfContext("own.sqlite", embedder="none") as own:
        own.open_context_governor("t").prepare("Hello.")
    thread.prepare("From the child.")
    assert thread.flush(timeout=60) and library.stats()["embedder"]["state"] == "ready"
    sys.exit()
first.join()
assert os.waitpid(child, 0)[1] == 0
print(thread.commit("From the parent.").sequence)
"""
    assert output(start(script, database, pause)) == "3\n"
    assert cli_json("--db", database, "doctor")["problems"] == []
