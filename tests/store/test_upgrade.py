"""What release 1.0.0 stored, written by that release itself, opens whole."""

import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bench import release
from library_of_context import LibraryError
from library_of_context.store.sqlite import format_1
from tests.support.programs import PATIENCE, cli, cli_json, stored_bytes
from tests.support.threads import shown, small

FILL = """
import sys
from library_of_context import LibraryOfContext
with LibraryOfContext(sys.argv[1], embedder="none") as library:
    chat = library.open_context_governor("chat", token_budget=600)
    chat.protect("Be kind.")
    chat.record("user", "The kiln \\0 fires at 1240.", metadata={"k": "仓"})
    chat.forget(chat.commit("A secret.").event_id)
    for number in range(1100):
        chat.commit(f"Parcel {number}.")
    library.shelve("The glaze is celadon.", book_id="glaze")
    chat.prepare("Which glaze?", system_prompt="Be brief.")
    library.shelve("marzipan", book_id="own", scope="thread", owner_session_id="agent")
    library.promote_book("own", target_scope="project", source_session_id="agent")
    library.open_context_governor("agent").govern([{"role": "user", "content": "Go."}])
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The old release's environment, and a folder with its database and its export."""
    folder = tmp_path_factory.mktemp("old")
    try:
        environment = release.environment(folder / "site")
    except subprocess.CalledProcessError:
        pytest.skip("needs the repository's history")
    run = {"env": environment, "cwd": folder}
    subprocess.run([sys.executable, "-c", FILL, "old.sqlite"], check=True, timeout=PATIENCE, **run)
    cli("--db", "old.sqlite", "export", "old.jsonl", **run)
    return environment, folder


@pytest.fixture
def environment(old, database):
    """With the old database in place."""
    database.parent.mkdir()
    shutil.copy(old[1] / "old.sqlite", database)
    return old[0]


def format_of(database):
    with closing(sqlite3.connect(database)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def contents(export):
    lines = [json.loads(line) for line in export.splitlines()]
    for line in lines:
        line.get("event", {}).pop("indexed_at", None)
        for name in "key", "promoted_from":
            line.get("book", {}).pop(name, None)
    return [
        line.get("event") or line["book"] for line in lines if line["type"] in ("event", "book")
    ]


def test_processes_that_start_together_migrate_it_once_and_whole(
    old, environment, database, open_library
):
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: cli_json("--db", database, "doctor"), range(3)))
    assert [report["problems"] for report in reports] == [[]] * 3 and format_of(database) == 3
    exported = cli("--db", database, "export").stdout
    assert contents(exported) == contents((old[1] / "old.jsonl").read_text(encoding="utf-8"))
    cli("--db", database, "inspect", "chat", "-o", page := database.with_name("page.html"))
    assert all(text in page.read_text(encoding="utf-8") for text in ("Be brief.", "is celadon"))
    library = open_library()
    assert "1240" in shown(small(library, "chat").prepare("How hot is the kiln?"))
    assert library.forget_thread("agent") and b"marzipan" not in stored_bytes(database)

    library.close()
    before = database.read_bytes()
    assert "format 3" in cli("--db", database, "stats", status=1, env=environment).stderr
    assert database.read_bytes() == before


def test_reading_commands_leave_it_as_it_is_and_its_export_imports(
    old, environment, database, open_library
):
    exported = cli("--db", database, "export").stdout
    assert format_of(database) == 1
    database.unlink()
    cli("--db", database, "import", old[1] / "old.jsonl")
    assert contents(cli("--db", database, "export").stdout) == contents(exported)
    assert open_library().forget_thread("agent") and b"marzipan" not in stored_bytes(database)


@pytest.mark.parametrize(
    "also", ["", "open(sys.argv[1] + '.lock').close()"], ids=["plain", "lock lost"]
)
def test_it_is_not_migrated_under_the_running_release(environment, database, open_library, also):
    if also and sys.platform != "linux":
        pytest.skip("needs /proc")
    script = f"""
import sys
from library_of_context import LibraryOfContext
library = LibraryOfContext(sys.argv[1], embedder="none")
{also}
print(flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script, database], env=environment, **pipes
    ) as running:
        running.stdout.readline()
        with pytest.raises(LibraryError, match=r"1\.0\.0 is running"):
            open_library()
        running.communicate(b"\n")
    assert format_of(database) == 1
    assert open_library().get("glaze")


def test_a_migration_that_stops_midway_changes_nothing(
    environment, database, open_library, monkeypatch
):
    with monkeypatch.context() as patched:
        patched.setattr(format_1.corpora, "grow", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            open_library()
    assert cli_json("--db", database, "stats", env=environment)["sqlite"]["thread_events"] == 1105


def test_its_vectors_give_the_same_scores(old, tmp_path):
    script = """
import sys, time
from library_of_context import LibraryOfContext
with LibraryOfContext(sys.argv[1]) as library:
    library.open_context_governor("any").flush(timeout=60)
    if not library.consult("antibiotics"):
        library.shelve("The physician prescribed antibiotics.")
        while library.stats()["sqlite"]["pending_embeddings"]:
            time.sleep(0.05)
    print(library.consult("doctor medicine")[0].vector_score)
"""
    command = [sys.executable, "-c", script, tmp_path / "embedded.sqlite"]
    before, after = (
        float(subprocess.check_output(command, env=each, cwd=tmp_path, timeout=PATIENCE))
        for each in (old[0], None)
    )
    assert before > 0.2 and after == pytest.approx(before, abs=0.05)  # it is calibrated now
