"""The example files work as they stand, once their paths are filled in."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from library_of_context import integrations
from library_of_context.integrations.hosts.setup.commands import handshake
from tests.support import rules
from tests.support.programs import PATIENCE, Daemon
from tests.support.provider import Provider, Says

FOLDER = Path(integrations.__file__).parent


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path / "library.sqlite") as daemon:
        yield daemon


@pytest.mark.parametrize("name", ["codex-config", "codex-daemon-config"])
def test_a_codex_example_starts_the_server(name, daemon, tmp_path, monkeypatch):
    monkeypatch.setenv("LIBRARY_OF_CONTEXT_EMBEDDER", "none")
    text = (FOLDER / f"{name}.toml.example").read_text()
    text = text.replace("/path/to/venv/bin/python", sys.executable)
    text = text.replace("/path/to", str(tmp_path)).replace("http://127.0.0.1:8765", daemon.url)
    server = tomllib.loads(text)["mcp_servers"]["library-of-context"]
    tools = handshake([server["command"], *server["args"]], tmp_path)
    instructions = (FOLDER / "AGENTS.library.md").read_text()
    assert {word for word in instructions.split("`") if word.startswith("library_")} <= set(tools)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_javascript_chat_remembers_between_runs(daemon):
    with Provider(lambda _: Says("Noted.")) as provider:
        environment = os.environ | {
            "LIBRARY_OF_CONTEXT_DAEMON_URL": daemon.url,
            "LIBRARY_OF_CONTEXT_DAEMON_TOKEN_FILE": str(daemon.token_file),
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "OPENAI_API_KEY": "dummy",
        }
        for message in "The boat is called Petrel.", "What is the boat called?":
            command = ["node", FOLDER / "governed-chat.mjs", "harbour", message]
            printed = subprocess.check_output(command, env=environment, timeout=PATIENCE)
            assert printed.strip() == b"Noted."
    assert "Petrel" in rules.text_of(provider.seen[1].messages)
    assert daemon.get("/context/status/harbour")["watermarks"]["recorded_through"] == 4
