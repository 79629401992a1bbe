import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from library_of_context.integrations.hosts.setup import commands, jsonc, plans, proxying
from library_of_context.model.errors import InputError, LibraryError
from library_of_context.protocols.config import Config
from tests.integrations.samples import saved, texts
from tests.support.programs import cli

every_host = pytest.mark.parametrize("host", list(plans.HOSTS))
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
THEIRS = {
    ".codex/config.toml": '# Réglages\nmodel = "x"  # mine\n\n[mcp_servers.other]\ncommand = "o"\n',
    ".codex/hooks.json": json.dumps({"hooks": {"Stop": [THEIR_HOOK]}}, indent=4) + "\n",
    ".claude/settings.local.json": json.dumps({"hooks": {"Stop": [THEIR_HOOK]}}, indent="\t"),
    ".cursor/mcp.json": '{\n  "mcpServers": {\n    "café": {}\n  }\n}\n',
    "AGENTS.md": "# Règles\n\nBe brief.\n",
    "CLAUDE.local.md": "Be brief.",
}


@pytest.fixture
def project(tmp_path):
    subprocess.run(["git", "init", "-q", project := tmp_path / "Zoë's $HOME & co"], check=True)
    return project


def set_up(host, project, private=False, remove=False):
    config = Config(project / plans.FOLDER / "library.sqlite", embedder="none")
    changes = plans.changes(plans.Setup(host, project, config, private, remove))
    for change in changes:
        change.apply()
    return changes


def contents(project):
    found = [*project.rglob("*"), *Path.home().rglob("*")]
    return {p: p.read_bytes() for p in found if p.is_file() and plans.FOLDER not in p.parts}


@every_host
def test_the_command_checks_its_result_and_leaves_no_machine_path_for_git(host, project):
    saved(project / "json.py", "raise SystemExit('the project stood in for a module')")
    done = cli("--embedder", "none", "setup", host, "--project", project)
    assert "The MCP server answers" in done.stdout
    assert (project / plans.FOLDER / "library.sqlite").exists()
    new = subprocess.check_output(["git", "status", "--porcelain"], cwd=project, text=True)
    assert set(new.split()) <= {"??", "json.py", "AGENTS.md"}


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_the_registered_hook_records(host, project):
    set_up(host, project)
    file = ".codex/hooks.json" if host == "codex" else ".claude/settings.local.json"
    (handler,) = json.loads((project / file).read_bytes())["hooks"]["Stop"][0]["hooks"]
    event = {"session_id": "s", "hook_event_name": "Stop", "last_assistant_message": "Done."}
    subprocess.run(handler["command"], shell=True, input=json.dumps(event).encode(), check=True)
    assert texts(project / plans.FOLDER / "library.sqlite") == {"s": ["Done."]}


def test_cursor_can_run_claude_codes_hook_and_it_does_nothing(project):
    old = {"type": "command", "command": "python", "args": ["-m", "library_of_context", "hook"]}
    file = saved(project / ".claude/settings.local.json", {"hooks": {"Stop": [{"hooks": [old]}]}})
    set_up("claude-code", project)
    (handler,) = json.loads(file.read_bytes())["hooks"]["Stop"][0]["hooks"]
    event = {"conversation_id": "c", "hook_event_name": "stop", "is_background_agent": False}
    given = json.dumps(event).encode("utf-8-sig")
    done = subprocess.run(handler["command"], shell=True, input=given, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"") and "args" not in handler


@every_host
@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n"), (None, None)])
def test_a_second_run_changes_nothing_and_removal_restores_every_byte(host, mark, ending, project):
    for name, text in THEIRS.items() if ending else ():
        saved(project / name, mark + text.replace("\n", ending))
    before = contents(project)
    for change in set_up(host, project):
        if mark and change.old.count(b"\r\n"):
            assert change.new.startswith(mark.encode())
            assert change.new.count(b"\n") == change.new.count(b"\r\n")
    assert set_up(host, project) == []
    set_up(host, project, remove=True)
    assert contents(project) == before


def test_a_changed_wish_updates_our_entries_and_keeps_what_the_user_added(project):
    set_up("codex", project)
    with (config := project / ".codex/config.toml").open("a") as file:
        file.write("tool_timeout_sec = 5  # mine\n")
    set_up("codex", project, private=True)
    (group,) = json.loads((project / ".codex/hooks.json").read_bytes())["hooks"]["Stop"]
    assert group["hooks"][0]["command"].endswith("hook codex --private")
    assert config.read_text("utf-8").endswith("# mine\n")


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { other = { command = "o" } }',
        'mcp_servers.other.command = "o"\nmodel = "x"',
        '[mcp_servers.other]\ncommand = "o"\n[tui]\n[mcp_servers.third]\ncommand = "t"',
        "[mcp_servers]\n",
    ],
)
def test_any_way_of_writing_toml_tables_gets_the_entry(text, project):
    config = saved(project / ".codex/config.toml", text)
    set_up("codex", project)
    after = tomllib.loads(config.read_text("utf-8"))
    server = after["mcp_servers"].pop(plans.NAME)
    assert after == tomllib.loads(text)
    assert (server["command"], server["args"][-1]) == (sys.executable, "--cooperative")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".codex/hooks.json", "{ // a comment\n}"),
        (".codex/hooks.json", '{"hooks": []}'),
        (".codex/hooks.json", '{"hooks": {"Stop": ["lint"]}}'),
        (".codex/config.toml", "model = "),
        (".codex/config.toml", "mcp_servers = 1"),
        ("AGENTS.md", "Règles".encode("utf-16")),
        ("AGENTS.md", "<!-- library-of-context -->\nThe user's own text."),
    ],
)
def test_a_file_that_cannot_be_parsed_stops_it_before_any_change(name, content, project):
    saved(project / name, content)
    before = contents(project)
    with pytest.raises(InputError, match=Path(name).name):
        set_up("codex", project)
    assert contents(project) == before


@pytest.mark.parametrize(
    "servers", ['"mcpServers": { /* a } */\n    "x": {"url": "http://x"}, // mine\n  },', '"a": 1']
)
def test_comments_stay_in_a_file_whose_host_allows_them(servers, project):
    text = f"// My servers\n{{\n  {servers}\n}}\n"
    path = saved(project / ".cursor/mcp.json", text)
    set_up("cursor", project)
    assert "command" in json.loads(jsonc.as_json(path.read_text()))["mcpServers"][plans.NAME]
    assert all(line in path.read_text() for line in text.splitlines()[3:])
    set_up("cursor", project, remove=True)
    assert path.read_text() == text


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes and links")
def test_a_link_stays_a_link_and_a_private_file_stays_private(project):
    (project / "AGENTS.md").symlink_to(target := saved(project / "rules.md", "Be brief.\n"))
    target.chmod(0o600)
    set_up("codex", project)
    assert "library_consult" in target.read_text("utf-8")
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_dry_run_shows_the_changes_and_the_proxy_settings_and_writes_nothing(project, tmp_path):
    before = contents(project)
    words = ["setup", "claude-code", "--dry-run", "--proxy", "--project", project]
    shown = cli("--db", "mine.sqlite", "--namespace", "shop", *words).stdout
    assert all(text in shown for text in ("settings.local.json", "ENABLE_TOOL_SEARCH", " shop "))
    assert str(tmp_path / "mine.sqlite") in shown and plans.FOLDER not in shown
    assert contents(project) == before


def test_a_server_that_cannot_work_fails_the_check(tmp_path):
    damaged = Config(saved(tmp_path / "damaged", b"x" * 999), embedder="none")
    with pytest.raises(LibraryError, match="damaged"):
        commands.handshake(commands.server_command(damaged, Path()), tmp_path)
    with pytest.raises(LibraryError, match="did not answer"):
        commands.handshake([sys.executable, "-c", ""], tmp_path)


def test_command_lines_are_quoted_for_each_system():
    words = [r"C:\Program Files\python.exe", "--db", r"C:\R&D\it's.sqlite"]
    assert shlex.split(commands.shell_line(words, windows=False)) == words
    assert commands.shell_line(words, windows=True) == (
        r'''cmd /d /c call "C:\Program Files\python.exe" --db "C:\R&D\it's.sqlite"'''
    )
    assert commands.shell_line([r"C:\py.exe", "a b"], windows=True) == r'C:\py.exe "a b"'
    with pytest.raises(InputError):
        commands.shell_line([r"C:\%USERNAME%\py.exe"], windows=True)
    assert "'it''s.daemon-token'" in proxying.settings("codex", Config(Path("it's")), windows=True)
