"""Finding the history that hosts keep of one project."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest

from library_of_context.integrations.importers.finding import history_of
from tests.integrations import samples
from tests.support.programs import cli


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def claude_code(name, folder, home=None):
    path = (home or Path.home() / ".claude") / "projects" / "-my-app" / f"{name}.jsonl"
    said = {"type": "user", "sessionId": name, "message": {"content": f"About {name}."}}
    return write(path, {"type": "file-history-snapshot"}, {**said, "cwd": str(folder)})


def codex(name, folder, under="sessions/2026/03/04"):
    path = Path.home() / ".codex" / under / f"rollout-{name}.jsonl"
    return write(path, {"type": "session_meta", "payload": {"id": name, "cwd": str(folder)}})


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my-app" / ".git").mkdir(parents=True)
    return tmp_path / "my-app"


def test_a_session_belongs_to_the_folder_that_it_started_in(project):
    ours = claude_code("ours", project)
    subagent = write(ours.with_suffix("") / "subagents" / "agent-1.jsonl", {"cwd": "/elsewhere"})
    claude_code("same-folder-name", project.with_name("my_app"))
    rollouts = [codex("old", project, "archived_sessions"), codex("new", project / "src")]
    codex("longer-name", project.with_name("my-app-2"))
    assert history_of(project) == {"claude-code": sorted([ours, subagent]), "codex": rollouts}


def test_a_folder_of_projects_does_not_get_their_sessions(project):
    (project / "vendored" / ".git").mkdir(parents=True)
    write(project / "worktree" / ".git")
    codex("vendored", project / "vendored" / "src")
    in_worktree = codex("worktree", project / "worktree")
    assert history_of(project) == {"codex": [in_worktree]}
    assert history_of(project.parent) == {}


def test_a_folder_with_its_own_database_keeps_its_sessions_which_may_be_private(project):
    for name in "service", "worktree":
        (project / name / ".library-of-context").mkdir(parents=True)
    write(project / "worktree" / ".git")
    codex("worktree", project / "worktree")
    of_the_service = [codex("a", project / "service"), codex("b", project / "service" / "src")]
    assert history_of(project) == {}
    assert history_of(project / "service") == {"codex": of_the_service}


def test_a_repository_of_settings_in_the_home_folder_gets_no_other_folders_sessions():
    (Path.home() / ".git").mkdir()
    codex("notes", Path.home() / "notes")
    assert history_of(Path.home()) == {}


def test_a_moved_home_and_a_compressed_rollout_are_found(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    moved, rollout = claude_code("ours", project, tmp_path / "moved"), codex("old", project)
    packed = rollout.with_suffix(".jsonl.gz")
    packed.write_bytes(gzip.compress(rollout.read_bytes()))
    rollout.write_bytes(b"\xff not a rollout")
    assert history_of(project) == {"claude-code": [moved], "codex": [packed]}


def gemini(name, folder):
    home = Path.home() / ".gemini" / "tmp" / name
    samples.saved(home / ".project_root", str(folder))
    head = {"sessionId": name, "projectHash": "ab"}
    return write(home / "chats" / "session-1.jsonl", head, samples.gemini("user", f"About {name}."))


def copilot(name, folder):
    path = Path.home() / ".copilot" / "session-state" / name / "events.jsonl"
    start = samples.copilot("session.start", sessionId=name, context={"cwd": str(folder)})
    return write(path, start, samples.copilot("user.message", content=f"About {name}."))


def opencode(name, folder):
    messages = [samples.opencode("user", f"About {name}.")]
    return {"info": {"id": name, "directory": str(folder)}, "messages": messages}


def test_an_early_gemini_chat_is_found_by_the_hash_of_its_folder(project):
    hashed = hashlib.sha256(str(project).encode()).hexdigest()
    chat = write(Path.home() / ".gemini" / "tmp" / hashed / "chats" / "session-1.json")
    assert history_of(project) == {"gemini": [chat]}


def test_import_with_no_path_takes_this_projects_sessions_and_no_others(project, monkeypatch):
    other = project.with_name("other")
    for host in claude_code, gemini, copilot:
        host(host.__name__, project)
        host(f"other-{host.__name__}", other)
    path = Path.home() / ".local" / "share" / "opencode" / "opencode.db"
    samples.opencode_database(path, opencode("other", other), opencode("opencode", project))
    monkeypatch.chdir(project)
    done = cli("--embedder", "none", "import")
    assert "Found 1 file of gemini." in done.stderr
    assert samples.texts(project / ".library-of-context" / "library.sqlite") == {
        name: [f"About {name}."] for name in ("claude_code", "gemini", "copilot", "opencode")
    }
    assert (project / ".library-of-context" / ".gitignore").exists()


def test_import_with_no_history_says_so_and_creates_nothing(tmp_path):
    done = cli("import", status=1)
    assert "No session of" in done.stderr
    assert not list(tmp_path.iterdir())
