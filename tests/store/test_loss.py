"""What was acknowledged is there afterwards, whatever the program does around the library."""

import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from library_of_context import LibraryError
from tests.support.programs import CLI, PATIENCE, cli, cli_json
from tests.support.threads import chatter, small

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


@pytest.mark.parametrize("gone", ["folder", "-wal"])
def test_a_database_that_is_deleted_while_open_acknowledges_nothing(library, database, gone):
    small(library).commit("One.")
    shutil.rmtree(database.parent) if gone == "folder" else os.remove(f"{database}{gone}")  # noqa: PTH107
    for _ in range(2):
        with pytest.raises(LibraryError, match="deleted"):
            small(library).commit("Two.")


def test_an_export_that_was_cut_restores_nothing(library, database, tmp_path):
    chatter(small(library), 600)
    library.shelve("A book.")
    lines = cli("--db", database, "export").stdout.splitlines(keepends=True)
    for kept in lines[:550], lines[:-2], lines[:9] + lines[10:]:
        (tmp_path / "cut.jsonl").write_text("".join(kept), encoding="utf-8")
        assert "incomplete" in cli("--db", "new.sqlite", "import", "cut.jsonl", status=1).stderr
    assert cli_json("--db", "new.sqlite", "stats")["sqlite"]["thread_events"] == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_a_command_that_is_stopped_midway_leaves_no_copy(library, database, tmp_path, number):
    small(library).commit("One.")
    script = f"""
import os, sys
from library_of_context.__main__ import main
os.fsync = lambda _: os.kill(os.getpid(), {int(number)})
main()
"""
    command = [sys.executable, "-c", script, "--db", database, "export", "out/a.jsonl"]
    assert subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode != 0
    assert len(list((tmp_path / "out").iterdir())) == (number == signal.SIGKILL)
    cli("--db", database, "backup", "out/b.sqlite")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b.sqlite"]


@pytest.mark.parametrize(
    "own_file", [(), ("--auth-token-file", "secret")], ids=["default", "given"]
)
def test_no_command_writes_over_the_daemons_token(database, own_file):
    with subprocess.Popen(
        [*CLI, "--db", database, "--embedder", "none", "serve", "--port", "0", *own_file],
        stdout=subprocess.PIPE,
        text=True,
    ) as daemon:
        try:
            daemon.stdout.readline()
            token = Path(daemon.stdout.readline().split(": ")[1].strip()).resolve()
            before = token.read_bytes()
            cli("--db", database, "export", "-o", token.name, status=1, cwd=token.parent)
            assert token.read_bytes() == before
        finally:
            daemon.terminate()


@pytest.mark.parametrize("ending", ["library.close()", "os._exit(0)"], ids=["closed", "killed"])
def test_reading_commands_work_on_a_read_only_mount(tmp_path, ending):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    script = f"""
import os
from library_of_context import LibraryOfContext
library = LibraryOfContext(embedder="none")
library.open_context_governor("chat").commit("Kept.")
{ending}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    ours = shlex.join(CLI)
    steps = f"mount --bind -o ro data data; {ours} threads; {ours} export; {ours} backup copy"
    done = subprocess.run(["unshare", "-rm", "sh", "-ec", steps], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "chat" in done.stdout and "Kept." in done.stdout
    assert "Kept." in cli("--db", "copy", "export").stdout


def test_the_room_of_replaced_books_is_used_again(library, database):
    sizes = []
    for edition in range(60):
        text = "\n".join(f"Line {line} of edition {edition}." for line in range(2000))
        library.shelve_document(text, source="manual", replace_edition=True)
        if edition in (29, 59):
            library.delete("nothing")  # empties the WAL
            sizes.append(database.stat().st_size)
    assert sizes[1] < 1.3 * sizes[0] < 1_000_000
