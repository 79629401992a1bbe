"""The commands, given a URL."""

import json
import re
from pathlib import Path

import pytest

from library_of_context import LibraryOfContext
from tests.support.embedders import Words
from tests.support.programs import Daemon, cli, cli_json

SAID = "My locker code is 4417 \0 仓库."


def live(database):
    """A user's two chats and a book. Gives the prompts."""
    with LibraryOfContext(database, embedder=Words()) as library:
        library.shelve("Lockers are emptied on Friday.", book_id="rules")
        library.user("ann").remember("Vegetarian.", key="diet")
        prompts = []
        for session in "first", "second":
            thread = library.open_context_governor(session, user_id="ann", token_budget=600)
            for number in range(15):
                said = f"Which locker code, on day {number}?" if prompts else SAID
                prompts.append(thread.prepare(said, occurred_at="2025-03-14T09:30:00Z").messages)
                thread.commit(f"It rained on day {number}.", occurred_at="2025-03-14T09:31:00Z")
                assert thread.flush()
        thread.forget(thread.events(limit=1)[0].event_id)
    return prompts


def exported(database, file):
    """Without what each database works out for itself."""
    cli("--db", database, "export", file)
    lines = re.sub(r',"(indexed_at|key)":[\d.]+', "", Path(file).read_text()).splitlines()[1:]
    return [line for line in lines if not line.startswith('{"type":"requests"')]


def explained(database):
    """The records of requests name texts by their keys, so they are compared by what they say."""
    return cli("--db", database, "--embedder", "none", "inspect", "second", "--find", "4417").stdout


def test_both_stores_give_the_same_prompts_and_a_library_moves_either_way(
    database, postgres, postgres_url
):
    prompts = live(database)
    assert "4417" in json.dumps(prompts[-1]) and live(postgres_url) == prompts
    lines = exported(database, "library.jsonl")
    assert any("Vegetarian." in line for line in lines)
    for target in postgres.new_database(), "back.sqlite":
        cli("--db", target, "--embedder", "none", "import", "library.jsonl")
        assert exported(target, "library.jsonl") == lines
        assert explained(target) == explained(database)


@pytest.mark.heavy
def test_daemons_share_a_server_and_no_command_shows_the_password(postgres, postgres_url, tmp_path):
    flags = "--db", postgres_url, "--embedder", "none"
    assert cli_json(*flags, "threads", "--json") == []
    with Daemon(postgres_url) as first, Daemon(postgres_url) as second:
        first.post("/context/prepare", session_id="chat", user_message=SAID)
        prompt = second.post("/context/prepare", session_id="chat", user_message="Which code?")
        assert SAID in [message["content"] for message in prompt["messages"]]
        shown = [json.dumps(second.get("/stats"))]
    doctor = cli_json(*flags, "doctor")
    assert (doctor["problems"], doctor["sqlite"]["thread_events"]) == ([], 2)
    backup, setup = cli(*flags, "backup", "copy", status=1), cli(*flags, "setup", "claude-code")
    assert "pg_dump" in backup.stderr and ".pgpass" in setup.stdout
    cli(*flags, "inspect", "chat", "--output", "page.html")
    files = [f for top in (tmp_path, Path.home()) for f in top.rglob("*") if f.is_file()]
    assert {".claude.json", "page.html", "daemon.log"} <= {file.name for file in files}
    shown += [json.dumps(doctor), backup.stderr, setup.stdout, *map(str, files)]
    assert postgres.password not in "".join(shown + [file.read_text() for file in files])
