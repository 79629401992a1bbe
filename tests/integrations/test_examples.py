"""The example files work as they stand, once their paths are filled in."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from aiohttp import web

from library_of_context import integrations
from library_of_context.integrations.hosts.setup.commands import handshake
from tests.support import rules
from tests.support.programs import PATIENCE, Daemon
from tests.support.provider import Provider
from tests.test_docs import ROOT, blocks

FOLDER = Path(integrations.__file__).parent
NODE = ROOT / "integrations" / "node"
# Read now, as each test gets a home folder of its own. These may name the user's registry.
NPM_SETTINGS = os.environ.get("NPM_CONFIG_USERCONFIG", str(Path.home() / ".npmrc"))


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


def has_node_for_the_ai_sdk():
    if not (shutil.which("node") and shutil.which("npm")):
        return False
    version = subprocess.check_output(["node", "-p", "process.versions.node"], text=True)
    return tuple(map(int, version.split(".")[:2])) >= (22, 18)


async def streams_a_reply(_):
    """The AI SDK reads text only from deltas, which the stand-in's own Responses stream lacks."""
    part = {"type": "output_text", "text": "Noted.", "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
    usage = {"input_tokens": 50, "output_tokens": 2}
    events = [
        {"type": "response.output_item.added", "item": item | {"content": []}},
        {"type": "response.output_text.delta", "item_id": "msg_1", "delta": "Noted."},
        {"type": "response.output_item.done", "item": item},
        {
            "type": "response.completed",
            "response": {"id": "r1", "status": "completed", "output": [item], "usage": usage},
        },
    ]
    text = "".join(f"data: {json.dumps(event | {'output_index': 0})}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


@pytest.mark.heavy
def test_the_node_example_type_checks_remembers_and_erases(tmp_path):
    if not has_node_for_the_ai_sdk():
        pytest.skip("needs Node 22.18 and npm")
    folder = shutil.copytree(NODE, tmp_path / "node", ignore=shutil.ignore_patterns("node_modules"))

    def run(program, *arguments, stdin="", status=0):
        command = [shutil.which(program), *arguments]
        options = {"cwd": folder, "env": environment, "input": stdin, "text": True}
        done = subprocess.run(command, capture_output=True, timeout=10 * PATIENCE, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def chat(user, *lines):
        """What the model was sent for the last line."""
        printed = run("node", "main.ts", user, "chat", stdin="\n".join(lines))
        assert printed.split() == ["Noted."] * len(lines)
        return rules.text_of(provider.seen[-1].body)

    def memory(*arguments):
        return json.loads(run("node", "main.ts", "ada", *arguments))

    database = folder / "data" / "library-of-context.sqlite"
    with (
        Provider(lambda _: streams_a_reply) as provider,
        Daemon(database, "--openai-upstream", f"{provider.url}/v1") as daemon,
    ):
        environment = os.environ | {
            "LIBRARY_OF_CONTEXT_DAEMON_URL": daemon.url,
            "OPENAI_API_KEY": "dummy",
            "NPM_CONFIG_USERCONFIG": NPM_SETTINGS,
            "NPM_CONFIG_AUDIT": "false",
            "NPM_CONFIG_IGNORE_SCRIPTS": "true",
        }
        (commands,) = blocks("docs/node.md", "sh")
        assert "My boat is called Petrel." in run("bash", "-ec", commands)

        assert "Noted." in chat("ada", "My boat is called Petrel.", "My dog is called Biscuit.")
        (thread,) = daemon.post("/threads/list", user_id="ada")["threads"]
        page = daemon.post("/context/events", session_id=thread["session_id"], user_id="ada")
        assert [event["content"] for event in page["events"]].count("Noted.") == 2
        asked = chat("ada", "What are my boat and my dog called?")
        assert "Petrel" in asked and "Biscuit" in asked
        assert "Petrel" not in chat("ben", "What is my boat called?")

        listed = {each["text"]: each["id"] for each in memory("list")}
        boat = memory("search", "Petrel")[0]
        assert boat["id"] == listed["My boat is called Petrel."]
        assert memory("hide", boat["id"]) and memory("erase", listed["My dog is called Biscuit."])
        asked = chat("ada", "What are my boat and my dog called?")
        assert "Petrel" not in asked and "Biscuit" not in asked
    assert not provider.refusals

    source = folder / "memory.ts"
    source.write_text(source.read_text().replace("data.erased", "data.hidden"))
    assert "'hidden' does not exist" in run("npm", "run", "check", status=2)


def test_the_node_page_shows_the_examples_own_code():
    def lines(text):
        return "\n".join(line.strip() for line in text.splitlines())

    source = lines("".join(path.read_text() for path in NODE.glob("*.ts")))
    shown = blocks("docs/node.md", "ts")
    assert shown and [block for block in shown if lines(block) not in source] == []
