"""What was acknowledged is there afterwards, whatever the program does around the library."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.programs import PATIENCE, cli

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX locks and signals")

READS_ITS_FOLDER = """
import pathlib
from library_of_context import LibraryOfContext
thread = LibraryOfContext(embedder="none").open_context_governor("t")
for number in range(110):
    if number == 10:
        [path.read_bytes() for path in pathlib.Path().rglob("*") if path.is_file()]
        print(flush=True)
        input()
    thread.commit(f"Event {number}.")
print(flush=True)
input()
"""


def stored_events():
    with closing(sqlite3.connect("data/library-of-context.sqlite")) as db:
        return db.execute("SELECT count(*) FROM events").fetchone()[0]


@pytest.mark.parametrize("look", [lambda: cli("threads"), stored_events], ids=["ours", "foreign"])
def test_a_program_that_reads_its_own_folder_loses_nothing(look):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", READS_ITS_FOLDER], bufsize=0, **pipes) as program:
        program.stdout.readline()
        look()
        program.stdin.write(b"\n")
        program.stdout.readline()
        program.send_signal(signal.SIGTERM)
        program.wait(PATIENCE)
    assert stored_events() == 110


@pytest.mark.parametrize("ending", ["", "library.close()"], ids=["left open", "closed"])
def test_a_program_that_ends_with_a_backlog_exits_cleanly(ending):
    script = f"""
import time
from library_of_context import LibraryOfContext
library = LibraryOfContext()
library.open_context_governor("t").flush(timeout=60)
for note in range(150):
    library.shelve(" ".join(f"w{{note}}x{{word}}" for word in range(1200)))
time.sleep(0.1)
{ending}
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")
