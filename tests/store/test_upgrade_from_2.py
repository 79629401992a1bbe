"""What release 2.0.0 stored, written by that release itself, opens whole in either database."""

import subprocess
import sys

import pytest

from bench import release
from tests.store.test_upgrade import contents
from tests.support.programs import PATIENCE, cli, cli_json, stored_bytes
from tests.support.threads import shown, small

FILL = """
import json, sys
from library_of_context import LibraryOfContext
with LibraryOfContext(sys.argv[1], embedder="none") as library:
    library.shelve_document("The vault code is zanzibar.", source="vault.txt")
    library.shelve("marzipan", book_id="own", scope="team", team_id="t")
    library.promote_book("own", target_scope="project")
    library.user("ann").remember("Vegetarian.", key="diet")
    old = library.open_context_governor("old", user_id="ann")
    old.record("user", "My kiln is called Bruno.")
    old.rewind(old.record("user", "Book Paris.").event_id)
    for number in range(600):
        old.commit(f"Parcel {number}.")
    chat = library.open_context_governor("chat", user_id="ann")
    function = {"name": "search_history", "arguments": json.dumps({"subject": "vault code"})}
    call = {"id": "c", "type": "function", "function": function}
    asked = {"role": "user", "content": "What is my kiln called?"}
    chat.govern([asked, {"role": "assistant", "tool_calls": [call]}, chat.answer(call)])
    library.shelve("Discard me.", book_id="d")
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    try:
        return release.environment(tmp_path_factory.mktemp("site"), "2.0.0")
    except subprocess.CalledProcessError:
        pytest.skip("needs the repository's history")


@pytest.fixture
def exported(environment, database):
    """The old release's export of the database that it has filled."""
    command = [sys.executable, "-c", FILL, database]
    subprocess.run(command, check=True, timeout=PATIENCE, env=environment)
    return cli("--db", database, "export", env=environment).stdout


def test_its_database_opens_whole_and_gains_the_new_rules(exported, database, open_library):
    assert contents(cli("--db", database, "export").stdout) == contents(exported)
    assert "held" in cli("--db", database, "inspect", "chat", "--find", "Bruno").stdout
    library = open_library()
    assert cli_json("--db", database, "doctor")["problems"] == []
    (match,) = small(library, "new", user_id="ann").search("Bruno")
    text = shown(small(library, "new", user_id="ann").prepare("Is my kiln in Paris?"))
    assert "Bruno" in text and "Vegetarian" in text and "Book Paris" not in text
    assert small(library, "new", user_id="ann").forget(match.event_id)
    assert library.delete_document("vault.txt") and library.delete("own", team_ids=["t"])
    assert not [w for w in (b"Bruno", b"zanzibar", b"marzipan") if w in stored_bytes(database)]


def test_its_export_imports_whole_and_its_tombstones_hold(
    exported, environment, database, tmp_path
):
    (export := tmp_path / "old.jsonl").write_text(exported, encoding="utf-8")
    cli("--db", "copy.sqlite", "import", export)
    assert contents(cli("--db", "copy.sqlite", "export").stdout) == contents(exported)
    cli("--db", database, "discard", "d", env=environment)
    assert cli_json("--db", database, "import", export, status=1)["blocked"] == 1
