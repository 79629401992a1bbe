"""Finding the history that hosts keep of one project."""

import gzip
import json
from pathlib import Path

import pytest

from library_of_context.integrations.importers.finding import history_of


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


def test_a_moved_home_and_a_compressed_rollout_are_found(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    moved, rollout = claude_code("ours", project, tmp_path / "moved"), codex("old", project)
    packed = rollout.with_suffix(".jsonl.gz")
    packed.write_bytes(gzip.compress(rollout.read_bytes()))
    rollout.write_bytes(b"\xff not a rollout")
    assert history_of(project) == {"claude-code": [moved], "codex": [packed]}
