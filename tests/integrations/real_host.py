"""Give the real Claude Code or Codex a task, with a scripted model behind it.
Each host names its default model, since the form of its requests depends on that name.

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
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from library_of_context.integrations.hosts.setup.proxying import CODEX_PROVIDER
from tests.support import dialogue, rules
from tests.support.programs import Daemon, cli
from tests.support.provider import Provider, Says

BUDGET = 40_000
STEPS = 30
TASK = "Read the depot logs one by one. The gate word is marzipan."
ERRAND = "Subagent errand: count the pallets."
RULE = "Never open the northern hatch. " * 220  # with the index, it fills a hook's room
FOLLOW_UP = "What was the gate word?"
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none" }
"""


class Model:
    """Reads the logs, sends a subagent to do the same, searches its past over MCP, and ends."""

    def __init__(self, host):
        self.host, self.session_id = host, None
        self.scripts = {False: self._main(), True: self._errand()}

    def _use(self, text, call, namespace=None):
        """Codex's models call most tools from JavaScript, and the rest within a namespace."""
        if self.host != "codex":
            return Says(text, [call], "I go on.")
        *items, made = dialogue.reply("responses", text, [call], "I go on.")
        if namespace:
            return Says(items=[*items, {**made, "namespace": namespace}])
        code = f"text(await tools.{call.name}({made.pop('arguments')}))"
        return Says(
            items=[*items, {**made, "type": "custom_tool_call", "name": "exec", "input": code}]
        )

    def _shell(self, command, text):
        if self.host == "codex":
            return self._use(text, dialogue.call("exec_command", cmd=command))
        return self._use(text, dialogue.call("Bash", command=command))

    def _read_logs(self, mark=""):
        for step in range(STEPS):
            yield self._shell(f"cat {mark}log{step}.txt", f"Reading log {step}.")

    def _mcp(self, tool, **arguments):
        server = "library_of_context" if self.host == "codex" else "library-of-context"
        name = f"mcp__{server}__library_context_{tool}"
        arguments |= {"session_id": self.session_id} if self.session_id else {}
        return self._use("", dialogue.call(name, **arguments))

    def _main(self):
        yield from self._read_logs()
        yield self._mcp("protect", content=RULE)
        yield from self._delegate()
        yield self._mcp("search", subject="gate word")

    def _delegate(self, task=ERRAND):
        if self.host == "codex":
            errand = {"message": task, "task_name": "count", "fork_turns": "none"}
            yield self._use("", dialogue.call("spawn_agent", **errand), "collaboration")
            yield self._use("", dialogue.call("wait_agent", timeout_ms=120_000), "collaboration")
        else:
            errand = {"description": "Count", "prompt": task, "run_in_background": False}
            yield self._use("", dialogue.call("Agent", **errand))

    def _errand(self):
        yield from self._read_logs("pallet-")
        yield Says("Twelve.")

    def __call__(self, seen):
        if not tools_of(seen.body):
            return Says("Depot logs")
        found = re.search(r"session_id is ([\w-]+)", rules.text_of(seen.messages))
        self.session_id = self.session_id or (found and found[1])
        return next(self.scripts[is_subagent(seen.headers)], Says("All the logs are read."))


def tools_of(body):
    items = [item for item in body.get("input", ()) if item.get("type") == "additional_tools"]
    return body.get("tools") or [tool for item in items for tool in item["tools"]]


def is_subagent(headers):
    named = {name.lower(): value for name, value in headers.items()}
    return "x-claude-code-agent-id" in named or named.get("thread-id") != named.get("session-id")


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
    (home / ".codex" / "config.toml").write_text(f"{QUIET_CODEX}{routed}{trust}")
    environment = {"OPENAI_API_KEY": "dummy", "LIBRARY_OF_CONTEXT_TOKEN": token}
    # Only a person can trust a hook in /hooks. These are our own, in a home made for this run.
    start = [binaries / "codex", "exec", "--dangerously-bypass-hook-trust"]
    compacting = ["-c", "model_auto_compact_token_limit=20000"]
    return environment, [[*start, TASK], [*start, *compacting, "resume", "--last", FOLLOW_UP]]


def outcome(command, project, environment):
    done = subprocess.run(
        command,
        cwd=project,
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=200,
    )
    return {"status": done.returncode, "out": done.stdout, "err": done.stderr[-3000:]}


def write_report(folder, runs, upstream):
    report = {"runs": runs, "refusals": upstream.refusals, "seen": [*map(asdict, upstream.seen)]}
    Path(folder, "seen.json").write_text(json.dumps(report))


def main(host, binaries, folder, mode):
    reachable = [name for _, name in socket.if_nameindex()]
    assert reachable == ["lo"], "Run this in a network namespace of its own."
    home, project = Path(folder, "home"), Path(folder, "my café")
    home.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", project], check=True)
    for step in range(STEPS):
        (project / f"log{step}.txt").write_text(dialogue.filler(2000, step))
        (project / f"pallet-log{step}.txt").write_text(dialogue.filler(2000, STEPS + step))
    bare = {"HOME": str(home), "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"}
    cli("--embedder", "none", "setup", host, cwd=project, env=bare)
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
        runs = [outcome(command, project, bare | environment) for command in commands]
    write_report(folder, runs, upstream)


if __name__ == "__main__":
    main(*sys.argv[1:])
