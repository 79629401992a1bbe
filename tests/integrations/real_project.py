"""Three sessions of a real host in one project, and then the third resumed, from a new home.

It is started like real_host.py, as `python -m tests.integrations.real_project HOST BIN DIR MODE`,
where MODE is `run` or `hooks`. The first session decides something. In the second, a subagent reads
an error and does not report it. The third searches for that error, and reads it.
"""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.integrations import real_host
from tests.support import dialogue, rules
from tests.support.programs import CLI, cli
from tests.support.provider import Provider, Says

PROMPTS = (
    "Choose a connection pooler for the depot service.",
    "Carry on where we left off.",
    "What error did the migration log have?",
    "Thank you, that is all for today.",
)
DECISION = "We will use PgBouncer in transaction mode."
ERRAND = "Subagent errand: look through the output of last night's job."
ERROR = "migration error QX-4417: relation pallet_bays is locked"
QUIET_GEMINI = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class Model(real_host.Model):
    def __init__(self, host, mode):
        self.host, self.mode, self.sessions, self.request = host, mode, [], None

    def begin(self, session):
        self.scripts = {False: session(), True: self._errand()}
        self.sessions.append([])

    def __call__(self, seen):
        if not (tools := real_host.tools_of(seen.body)):
            return Says("Depot work")
        self.request = seen
        self.sessions[-1].append(rules.text_of(seen.body))
        named = {name.lower() for name in seen.headers}
        is_subagent = real_host.is_subagent(seen.headers) or "x-parent-session-id" in named
        return next(self.scripts[is_subagent or '"complete_task"' in json.dumps(tools)])

    def decide(self):
        yield Says(DECISION)

    def delegate(self):
        if self.host == "opencode":
            errand = {"description": "Look", "prompt": ERRAND, "subagent_type": "general"}
            yield self._use("", dialogue.call("task", **errand))
        elif self.host == "gemini":
            errand = {"agent_name": "generalist", "prompt": ERRAND}
            yield self._use("", dialogue.call("invoke_agent", **errand))
        else:
            yield from self._delegate(ERRAND)
        yield Says("The subagent has looked.")

    def _errand(self):
        if self.host == "opencode":
            yield self._use("", dialogue.call("bash", command="cat job.txt", description="Read"))
        elif self.host == "gemini":
            yield self._use("", dialogue.call("read_file", file_path="job.txt"))
            yield self._use("", dialogue.call("complete_task", result={"response": "Looked."}))
        else:
            yield self._shell("cat job.txt", "")
        yield Says("Looked.")

    def _history(self, tool, **arguments):
        if self.mode == "hooks":
            self.session_id = None  # as a model may leave it out
            return self._mcp(tool, **arguments)
        name = f"library_context_{tool}"
        if self.host == "codex":
            return self._use("", dialogue.call(name, **arguments), "mcp__history")
        listed = re.search(rf'"(\w*{name})"', json.dumps(self.request.body["tools"]))
        return self._use("", dialogue.call(listed[1], **arguments))

    def search(self):
        for _ in range(20):
            if '"matches"' in rules.text_of(self.request.messages):
                break
            time.sleep(0.5)  # Codex does not wait for an MCP server to start
            yield self._history("search", subject="pallet_bays locked")
        result = rules.text_of(self.request.messages).rpartition("matches")[2]
        yield self._history("read", event_id=re.search(r"event:\w+:\d+", result)[0])
        yield Says("A table was locked.")

    def part(self):
        yield Says("Goodbye.")


def _claude_code(home, project, url):
    environment, (first, *_) = real_host._claude_code(Path(), home, project, url, "none")
    del environment["ANTHROPIC_CUSTOM_HEADERS"]
    return environment, first[1:-1], [*first[1:-1], "--continue"]


def _codex(home, project, url):
    environment, (first, _) = real_host._codex(Path(), home, project, url, "none")
    return environment, first[1:-1], [*first[1:-1], "resume", "--last"]


def _opencode(home, project, url):
    provider = {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}}
    (project / "opencode.json").write_text(json.dumps(provider))
    quiet = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    environment = {f"OPENCODE_DISABLE_{name}": "1" for name in quiet}
    return environment | {"ANTHROPIC_API_KEY": "dummy"}, ["run"], ["run", "--continue"]


def _gemini(home, project, url):
    (home / ".gemini").mkdir()
    (home / ".gemini" / "settings.json").write_text(json.dumps(QUIET_GEMINI))
    environment = {
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    model = ["-m", "gemini-3-pro-preview"]
    return environment, [*model, "-p"], [*model, "--resume", "latest", "-p"]


SETTINGS = {"claude-code": _claude_code, "codex": _codex, "opencode": _opencode, "gemini": _gemini}


def main(host, binaries, folder, mode):
    reachable = [name for _, name in socket.if_nameindex()]
    assert reachable == ["lo"], "Run this in a network namespace of its own."
    home, project = Path(folder, "home"), Path(folder, "my café")
    home.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", "-b", "pooling", project], check=True)
    (project / "job.txt").write_text(f"started\n{ERROR}\nstopped\n")
    path = f"{binaries}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    bare, start = {"HOME": str(home), "PATH": path}, [*CLI, "run", host, "--"]
    if mode == "hooks":
        cli("setup", host, cwd=project, env=bare)
        start = [Path(binaries, host.removesuffix("-code"))]
    with Provider(model := Model(host, mode)) as upstream:
        environment, new, resumed = SETTINGS[host](home, project, upstream.url)
        sessions, runs = (model.decide, model.delegate, model.search, model.part), []
        for session, prompt, options in zip(sessions, PROMPTS, [new] * 3 + [resumed], strict=True):
            model.begin(session)
            runs.append(real_host.outcome([*start, *options, prompt], project, bare | environment))
    report = {"runs": runs, "refusals": upstream.refusals, "sessions": model.sessions}
    Path(folder, "seen.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
