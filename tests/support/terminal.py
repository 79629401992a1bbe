"""A reader's terminal: it runs the manual's blocks, with stand-ins for the provider and hosts."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.programs import PATIENCE

# Each sends one request to where `run` has told it to, and fails unless that was governed.
_ASK = """
import json, os, sys, urllib.request
def ask(url, headers, **body):
    headers["Content-Type"] = "application/json"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    assert urllib.request.urlopen(request).headers["X-Library-Tokens-Sent"]
said = [{"role": "user", "content": "Carry on."}]
"""
_HOSTS = {
    "claude": """
headers = dict(line.split(": ") for line in os.environ["ANTHROPIC_CUSTOM_HEADERS"].splitlines())
headers["x-claude-code-session-id"] = f"claude-{os.getpid()}"
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
ask(url, headers, model="claude-sonnet-4-6", messages=said, tools=[{"name": "Bash"}])
""",
    "codex": """
settings = dict(word.split("=", 1) for word in sys.argv if "=" in word)
headers = {"OpenAI-Project": os.environ["OPENAI_PROJECT"], "X-Library-Session": "codex"}
ask(json.loads(settings["openai_base_url"]) + "/responses", headers, model="gpt-5", input=said)
""",
}
_OWN_AGENT = 'ask(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {}, messages=said)'
_NO_ACCOUNTS = {
    "OPENAI_API_KEY": "dummy",
    "ANTHROPIC_API_KEY": "dummy",
    "GEMINI_API_KEY": "dummy",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
}
_INTERPRETERS = {
    "python": [sys.executable, "-c"],
    "sh": ["bash", "-eo", "pipefail", "-c"],
    "powershell": ["pwsh", "-NoProfile", "-Command", "$ErrorActionPreference = 'Stop';"],
}


class Terminal(ExitStack):
    """A block runs as it is written, but for the addresses and paths in `replacements`."""

    def __init__(self, provider):
        super().__init__()
        self.provider, self.daemon = provider, None
        self.replacements = dict.fromkeys(
            ("https://api.openai.com", "https://api.anthropic.com"), provider.url
        )
        (programs := Path.home() / "bin").mkdir()
        for name, code in _HOSTS.items():
            (programs / name).write_text(f"#!{sys.executable}{_ASK}{code}")
            (programs / name).chmod(0o755)
        Path("my_agent.py").write_text(_ASK + _OWN_AGENT)
        path = programs, Path(sys.executable).parent, os.environ["PATH"]
        bases = "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL"
        self.environment = {
            **os.environ,
            **_NO_ACCOUNTS,
            **dict.fromkeys(bases, provider.url),
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "PATH": os.pathsep.join(map(str, path)),
            "TZ": "UTC",
        }

    def filled_in(self, code):
        for written, real in self.replacements.items():
            code = code.replace(written, str(real))
        return code

    def run(self, language, code):
        """What it printed. A daemon is left running, as in a terminal of its own."""
        code, interpreter = self.filled_in(code), _INTERPRETERS[language]
        if language != "python":
            assert "https://" not in code, "no example may leave this machine"
            if os.name != "posix" or not shutil.which(interpreter[0]):
                pytest.skip(f"the rest of the page needs {interpreter[0]} on POSIX")
        if language == "sh" and re.search(r"library-of-context serve\b", code):
            return self._serve([*interpreter, f"exec {code.strip()} --port 0"])
        options = {"env": self.environment, "encoding": "utf-8", "stdin": subprocess.DEVNULL}
        done = subprocess.run(
            [*interpreter, code], capture_output=True, timeout=4 * PATIENCE, **options
        )
        assert done.returncode == 0, code + done.stdout + done.stderr
        assert not self.provider.refusals
        return done.stdout

    def _serve(self, command):
        self.daemon = subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.callback(self.stop_daemon)
        greeting = self.daemon.stdout.readline()
        self.replacements["http://127.0.0.1:8765"] = greeting.split()[-1]
        return greeting

    def stop_daemon(self):
        """What it printed after its greeting."""
        if self.daemon.returncode is None:
            self.daemon.terminate()
            return self.daemon.communicate(timeout=PATIENCE)[0]
        return ""
