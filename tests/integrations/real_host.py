"""Give the real Claude Code or Codex a task, with a scripted model behind it.

    unshare -rn sh -c 'ip link set lo up && exec "$@"' sh \\
        python -m tests.integrations.real_host HOST BIN DIR MODE

MODE is `proxy` or `direct`. It refuses to start where there is more than loopback. The CLI gets
an empty environment, a home under DIR and a dummy key. What the model saw goes to DIR/seen.json.
"""

import json
import re
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from aiohttp import web

from library_of_context.integrations.hosts.proxying import CODEX_PROVIDER
from tests.support import dialogue, provider, rules
from tests.support.programs import Daemon, cli
from tests.support.provider import Provider, Says

BUDGET = 40_000
STEPS = 20
TASK = "Read the depot logs one by one. The gate word is marzipan."
ERRAND = "Subagent errand: count the pallets."
RULE = "Never open the northern hatch. " * 220  # with the index, it fills a hook's room
FOLLOW_UP = "What was the gate word?"
NAMESPACES = {  # of Codex's tools
    "spawn_agent": "multi_agent_v1",
    "wait_agent": "multi_agent_v1",
    "library_context_search": "mcp__library_of_context",
    "library_context_protect": "mcp__library_of_context",
}
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none" }
"""


class Model:
    """Reads the logs, sends a subagent on an errand, searches its past over MCP, and ends."""

    def __init__(self, host):
        self.host, self.steps = host, self._steps()
        self.session_id = self.agent_id = None

    def _shell(self, command):
        if self.host == "codex":
            return dialogue.call("exec_command", cmd=command)
        return dialogue.call("Bash", command=command)

    def _steps(self):
        for step in range(STEPS):
            yield Says(f"Reading log {step}.", [self._shell(f"cat log{step}.txt")], "I read on.")
        search = {"session_id": self.session_id, "subject": "gate word"}
        protect = {"session_id": self.session_id, "content": RULE}
        prefix = "" if self.host == "codex" else "mcp__library-of-context__"
        yield Says(calls=[dialogue.call(f"{prefix}library_context_protect", **protect)])
        if self.host == "codex":
            yield Says(calls=[dialogue.call("spawn_agent", message=ERRAND)])
            yield Says(calls=[dialogue.call("wait_agent", targets=[self.agent_id])])
        else:
            errand = {"description": "Count", "prompt": ERRAND, "run_in_background": False}
            yield Says(calls=[dialogue.call("Agent", **errand)])
        yield Says(calls=[dialogue.call(f"{prefix}library_context_search", **search)])

    def _says(self, seen):
        said = rules.text_of(seen.messages)
        if not seen.body.get("tools"):
            return Says("Depot logs")
        if ERRAND in said and TASK not in said:
            counting = Says(calls=[self._shell("cat pallet.txt")])
            return Says("Twelve.") if "pallet.txt" in said.split(ERRAND)[1] else counting
        if found := re.search(r"session_id is ([\w-]+)", said):
            self.session_id = found[1]
        if found := re.search(r'"agent_id": ?"([\w-]+)', said):
            self.agent_id = found[1]
        return next(self.steps, Says("All the logs are read."))

    def __call__(self, seen):
        says = self._says(seen)
        return _streamed(seen, says, says.calls and NAMESPACES.get(says.calls[0].name))


def _streamed(seen, says, namespace=None):
    """The provider's own reply, with an id of its own: Claude Code joins replies that share one."""
    asked = seen.messages, seen.system, seen.body.get("tools")
    items = dialogue.reply(seen.dialect, says.text, says.calls, says.thinking, asked)
    items[-1] |= {"namespace": namespace} if namespace else {}
    events = provider._SHAPES[seen.dialect](items, seen.tokens)[1]
    events[0].get("message", {})["id"] = f"msg_{uuid.uuid4().hex}"

    async def handler(_):
        body = b"".join(map(provider._sse, events))
        return web.Response(body=body, content_type="text/event-stream")

    return handler


def _claude_code(binaries, home, project, url, token):
    environment = {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_CUSTOM_HEADERS": f"X-Library-Token: {token}",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    allowed = "Bash(cat *),Agent,mcp__library-of-context"
    start = [binaries / "claude", "--permission-mode", "default", "--allowedTools", allowed, "-p"]
    later = [*start, "--continue"]
    return environment, [[*start, TASK], [*later, "/compact"], [*later, FOLLOW_UP]]


def _codex(binaries, home, project, url, token):
    (home / ".codex").mkdir()
    routed = CODEX_PROVIDER.replace("http://127.0.0.1:8765", url)
    trust = f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n'
    (home / ".codex" / "config.toml").write_text(f'model = "stand-in"{QUIET_CODEX}{routed}{trust}')
    environment = {"OPENAI_API_KEY": "dummy", "LIBRARY_OF_CONTEXT_TOKEN": token}
    # Only a person can trust a hook in /hooks. These are our own, in a home made for this run.
    start = [binaries / "codex", "exec", "--dangerously-bypass-hook-trust"]
    compacting = ["-c", "model_auto_compact_token_limit=20000"]
    return environment, [[*start, TASK], [*start, *compacting, "resume", "--last", FOLLOW_UP]]


def main(host, binaries, folder, mode):
    reachable = [name for _, name in socket.if_nameindex()]
    assert reachable == ["lo"], "Run this in a network namespace of its own."
    home, project = Path(folder, "home"), Path(folder, "my café")
    home.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", project], check=True)
    for step in range(STEPS):
        (project / f"log{step}.txt").write_text(dialogue.filler(2000, step))
    (project / "pallet.txt").write_text("twelve pallets")
    bare = {"HOME": str(home), "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"}
    cli("--embedder", "none", "setup", host, "--share", cwd=project, env=bare)
    with ExitStack() as stack:
        upstream = stack.enter_context(
            Provider(Model(host), window=BUDGET if mode == "proxy" else None)
        )
        url, token = upstream.url, "none"
        if mode == "proxy":
            flags = ["--anthropic-upstream", url, "--openai-upstream", f"{url}/v1"]
            database = project / ".library-of-context" / "library.sqlite"
            daemon = stack.enter_context(Daemon(database, *flags, "--proxy-budget", BUDGET))
            url, token = daemon.url, daemon.token
        prepare = _codex if host == "codex" else _claude_code
        environment, commands = prepare(Path(binaries), home, project, url, token)
        runs = []
        for command in commands:
            done = subprocess.run(
                command,
                cwd=project,
                env=bare | environment,
                input="",
                capture_output=True,
                text=True,
                timeout=200,
            )
            runs.append({"status": done.returncode, "out": done.stdout, "err": done.stderr[-3000:]})
    report = {"runs": runs, "refusals": upstream.refusals, "seen": [*map(asdict, upstream.seen)]}
    Path(folder, "seen.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
