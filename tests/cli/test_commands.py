import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from library_of_context import LibraryOfContext
from tests.support.dialogue import filler, reply, step, user
from tests.support.programs import CLI, Daemon, cli, cli_json
from tests.support.threads import chatter, shown, small


@pytest.fixture
def run(database):
    return lambda *arguments, **options: cli(
        "--db", database, "--embedder", "none", *arguments, **options
    )


def test_quickstart_shows_the_recalled_turn_and_keeps_nothing(tmp_path):
    out = cli("quickstart").stdout
    assert (
        "PASS" in out
        and "words and vectors" in out
        and out.index("blue rain barrel") < out.index("ticket booth")
        and "of the whole history" in out
    )
    assert not list(tmp_path.iterdir())


def test_quickstart_takes_the_users_own_messages(tmp_path):
    messages = [user("The kiln fires at 1240 degrees."), *(user(filler(60, n)) for n in range(60))]
    (tmp_path / "my chat.json").write_text(json.dumps(messages), encoding="utf-8-sig")
    assert "user: The kiln fires" in cli("--embedder", "none", "quickstart", "my chat.json").stdout


def test_notes_are_shelved_found_by_meaning_and_discarded(run, database):
    assert (
        json.loads(
            run("shelve", "The cat sleeps.\x1b[2J", "--id", "cat", "--metadata", '{"a": 1}').stdout
        )["source"]
        == "cli"
    )
    found = cli("--db", database, "consult", "kitten nap", "--filters", '{"a": 1}').stdout
    assert "[cat]" in found and "\x1b" not in found
    assert json.loads(run("desk", "anything", "--session", "s", "--pin", "cat", "--json").stdout)[
        "swapped_in"
    ] == ["cat"]
    assert json.loads(run("discard", "cat").stdout) == {"deleted": True}
    assert json.loads(run("consult", "cat", "--json").stdout) == []
    assert json.loads(run("purge").stdout) == {"purged": 0}


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["shelve", "a", "--metadata", "[1]"], 2, "JSON object"),
        (["shelve", "a", "--importance", "7"], 1, "importance"),
        (["shelve-document", "missing.txt"], 1, "missing.txt"),
        (["desk", "a"], 2, "--session"),
        (["export"], 1, "no database"),
    ],
)
def test_errors_name_their_cause_without_a_traceback(run, arguments, status, cause):
    assert cause in run(*arguments, status=status).stderr


def test_a_document_is_the_same_however_it_was_saved(run, tmp_path):
    text = "Café notes\n\n\tindented line\n"
    for encoding, newline in ("utf-8", "\n"), ("utf-16", "\r\n"):
        (tmp_path / "my café.txt").write_text(text, encoding=encoding, newline=newline)
        run("shelve-document", "my café.txt")
    run("shelve-document", "-", "--source", tmp_path / "my café.txt", stdin=text)
    assert [
        hit["record"]["text"] for hit in json.loads(run("consult", "cafe", "--json").stdout)
    ] == [text]


def test_a_folder_is_shelved_without_what_git_ignores(run, tmp_path):
    files = {
        ".git/HEAD": "",
        ".gitignore": "*.log\nbuild/\n",
        "docs/.gitignore": "!kept.log\n/local.md\n",
        "docs/picture.png": "\0",
        **{
            f"docs/{name}": "kiln"
            for name in (
                "a.md",
                "kept.log",
                "b.log",
                "local.md",
                "deep/local.md",
                "build/c.md",
                ".env",
            )
        },
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert json.loads(run("shelve-document", "docs").stdout)["skipped"] == 1
    sources = {
        hit["record"]["source"] for hit in json.loads(run("consult", "kiln", "--json").stdout)
    }
    assert sources == {
        str(tmp_path / "docs" / name) for name in ("a.md", "kept.log", "deep/local.md")
    }


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_a_watching_command_can_be_joined_and_ends_with_ctrl_c(run, database):
    command = [
        *CLI,
        "--db",
        database,
        "--embedder",
        "none",
        "watch-desk",
        "kiln",
        "--session",
        "s",
        "--interval",
        "0.1",
    ]
    heed_interrupts = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_interrupts
    ) as watcher:
        assert "empty" in watcher.stdout.readline()
        run("shelve", "The kiln is hot.")
        assert any("kiln is hot" in line for line in watcher.stdout)
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(60) == 0


def test_a_backup_taken_under_load_is_whole_and_private(run, database, tmp_path):
    with Daemon(database) as daemon, ThreadPoolExecutor() as pool:
        daemon.post("/context/commit", session_id="s", content="First.")
        copying = pool.submit(run, "backup", "copy.sqlite")
        while not copying.done():
            daemon.post("/context/commit", session_id="s", content="More.")
        copying.result()
        assert "  s\n" in run("threads").stdout
    assert os.name != "posix" or not (tmp_path / "copy.sqlite").stat().st_mode & 0o077
    report = cli_json("--db", "copy.sqlite", "doctor")
    assert report["status"]["sqlite"] == "ok" and report["sqlite"]["thread_events"] >= 1
    assert "never overwrites" in run("backup", "copy.sqlite", status=1).stderr
    assert "own" in run("export", database, status=1).stderr


def test_an_export_restores_whole_and_revives_nothing(library, run, tmp_path):
    thread = small(library, collection="c")
    thread.record(
        "user",
        "Dated.",
        occurred_at="2020-02-02T02:02:02+09:00",
        metadata={"a": [1]},
        importance=0.9,
    )
    thread.protect("Kept rule.")
    thread.release(thread.protect("Old rule.").event_id)
    thread.forget(thread.commit("Gone.").event_id)
    chatter(thread, 600)
    agent, start = small(library, "agent"), [user("Go."), *step("anthropic", "ok")]
    for answer in "Abandoned.", "Chosen.":
        agent.govern([*start, *reply("anthropic", answer), user(f"{answer}?")], dialect="anthropic")
    library.shelve(
        "A team's book.", book_id="b", scope="team", team_id="red", shelf_life_seconds=9999
    )
    library.shelve("Discard me.", book_id="d")
    library.close()
    run("export", "out.jsonl")
    for new in 611, 0:
        assert cli_json("--db", "copy.sqlite", "import", "out.jsonl")["new_events"] == new

    def records(text):
        lines = [json.loads(line) for line in text.splitlines()]
        for line in lines:
            line.get("event", {}).pop("indexed_at", None)
            line.get("book", {}).pop("key", None)
            line.get("state", {}).setdefault("budgets", {})
        return lines

    assert records(cli("--db", "copy.sqlite", "export").stdout) == records(
        (tmp_path / "out.jsonl").read_text()
    )
    with LibraryOfContext("copy.sqlite", embedder="none") as copy:
        assert "Abandoned" not in shown(small(copy, "agent").build_prompt(focus="abandoned"))
    run("forget", "agent")
    run("discard", "d")
    run("import", "out.jsonl", status=1)
    assert not [word for word in ("Chosen", "Discard me") if word in run("export").stdout]
