import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from library_of_context import LibraryError
from tests.support import rules
from tests.support.dialogue import filler, user
from tests.support.programs import Daemon, cli, cli_json
from tests.support.threads import ids, shown, small

FORMAT_1 = Path(__file__).with_name("format-1.sqlite")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def run_python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@posix
def test_every_file_is_private_even_one_that_was_not(open_library, database):
    open_library().close()
    database.chmod(0o644)
    small(open_library()).commit("Hello.")
    modes = {path.name: path.stat().st_mode & 0o077 for path in database.parent.iterdir()}
    assert len(modes) == 3 and not any(modes.values())


def test_a_second_daemon_is_told_who_serves_the_file(library, database):
    with Daemon(database) as first:
        refusal = cli("--db", database, "serve", "--port", 0, status=1).stderr
    assert f"process {first.process.pid}, {first.url}" in refusal


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("foreign", "another program"), ("text", "not a SQLite"), ("newer", "format 99")],
)
def test_a_file_that_we_cannot_use_is_refused_untouched(open_library, database, kind, cause):
    database.parent.mkdir()
    if kind == "foreign":
        sql(database, "CREATE TABLE recipes (name)")
    elif kind == "text":
        database.write_text("Dear diary. " * 100)
    else:
        open_library().close()
        sql(database, "PRAGMA user_version = 99")
    before = database.read_bytes(), database.stat().st_mode
    for _ in range(2):
        with pytest.raises(LibraryError, match=cause):
            open_library()
    assert cause in cli("--db", database, "doctor", status=1).stderr
    assert (database.read_bytes(), database.stat().st_mode) == before


def test_a_damaged_file_gives_a_clear_error_and_doctor_says_what_to_do(open_library, database):
    thread = small(library := open_library())
    for number in range(200):
        thread.commit(filler(200, number))
    library.close()
    data = bytearray(database.read_bytes())
    data[120_000:200_000] = b"\xa5" * 80_000
    database.write_bytes(data)
    with pytest.raises(LibraryError, match=r"damaged.*backup"):
        small(library := open_library()).search("row")
    library.close()
    assert "backup" in cli("--db", database, "doctor", status=1).stderr


@posix
def test_a_full_disk_loses_nothing_and_service_returns(database):
    script = """
import resource, signal, sys
from library_of_context import LibraryError, LibraryOfContext
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with LibraryOfContext(sys.argv[1], embedder="none") as library:
    thread, stored = library.open_context_governor("t"), 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, -1))
    try:
        while True:
            stored = thread.commit(f"word {stored} " * 2000).sequence
    except LibraryError as error:
        print(error)
    assert stored and thread.search("word")
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    assert thread.commit("Again.").sequence == stored + 1 and thread.flush(timeout=60)
"""
    assert "space" in run_python(script, database)
    assert cli_json("--db", database, "doctor")["status"]["sqlite"] == "ok"


@posix
def test_a_read_only_folder_gives_a_clear_error(tmp_path):
    script = """
import os
from library_of_context import LibraryError, LibraryOfContext
LibraryOfContext("first.sqlite", embedder="none").close()  # imports all, while it can
os.mkdir("shut", 0o555)
if os.getuid() == 0:
    os.setuid(65534)
try:
    LibraryOfContext("shut/a.sqlite", embedder="none")
except LibraryError as error:
    print(error)
"""
    assert "can be written" in run_python(script)


def test_a_program_that_never_closes_still_exits_and_keeps_its_events(open_library, database):
    script = """
import sys
from library_of_context import LibraryOfContext
LibraryOfContext(sys.argv[1]).open_context_governor("thread").commit("Hi.")
"""
    run_python(script, database)
    assert shown(small(open_library()).build_prompt()) == "Hi."


def test_a_file_of_format_1_opens_whole(open_library, database):
    database.parent.mkdir()
    shutil.copy(FORMAT_1, database)
    library = open_library("minilm")
    prompt = small(library, "chat").prepare("What frightens the dog?", strict_freshness=True)
    assert (prompt.event_count, prompt.protected_event_ids) == (44, ["rule"])
    assert "Sat 2 March 2024\nuser: My beagle" in shown(prompt)
    assert small(library, "chat").read("gone").text == "[forgotten]"
    assert ids(library.consult("kiln", team_ids=["red"])) == ["project-book", "team-book"]
    assert small(library, "agent").search("gasket")[0].role == "tool"
    with pytest.raises(ValueError, match="forgotten"):
        small(library, "erased").govern([user("Forget this thread.")])
    assert "2 requests" in cli("--db", database, "inspect", "agent").stdout
    rules.accept(prompt, "openai")


@posix
def test_a_backup_to_a_full_disk_names_the_cause(library, database):
    library.shelve("word " * 200_000)
    script = """
import resource, signal, sys
from library_of_context.cli.commands import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, -1))
main()
"""
    command = [sys.executable, "-c", script, "--db", database, "backup", "copy.sqlite"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert "free space" in said and "not an error" not in said and ".partial" not in said
