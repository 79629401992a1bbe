"""Let a real host write its history: a tool call, a subagent, and a resumed session.

    python -m tests.integrations.real_history HOST FOLDER_OF_CLIS FOLDER

Run it only in a network namespace that has nothing but loopback.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import dialogue, rules
from tests.support.provider import Provider, Says

TASK, ERRAND, SEQUEL = "Find the boat's name.", "Look in the log for me.", "And who owns it?"
ANSWER, REPORT, OWNER = "The boat is Petrel.", "The log has an error.", "Ada owns it."
BOAT, LOG = "name = Petrel", "error E4417: the mooring slipped"
TOOLS = {  # for each host, the calls that print a file and that start a subagent
    "gemini": lambda file: ("run_shell_command", {"command": f"cat {file}"}),
    "opencode": lambda file: ("bash", {"command": f"cat {file}", "description": "Print"}),
    "copilot": lambda file: ("bash", {"command": f"cat {file}", "description": "Print"}),
}
_ERRAND = {"prompt": ERRAND, "description": "Look"}
DELEGATIONS = {
    "gemini": ("invoke_agent", {"agent_name": "generalist", "prompt": ERRAND}),
    "opencode": ("task", {**_ERRAND, "subagent_type": "general"}),
    "copilot": ("task", {**_ERRAND, "agent_type": "general-purpose", "name": "log"}),
}


def model(host):
    def calling(text, call):
        return Says(text, [dialogue.Call(f"call_{os.urandom(4).hex()}", *call)])

    def answer(seen):
        said = rules.text_of(seen.messages)
        if not seen.tools:
            return Says("A title")
        if SEQUEL in said:
            return Says(OWNER)
        if TASK not in said:
            if LOG not in said:
                return calling("", TOOLS[host]("log.txt"))
            is_gemini = host == "gemini"
            return (
                calling("", ("complete_task", {"result": {"response": REPORT}}))
                if is_gemini
                else Says(REPORT)
            )
        if BOAT not in said:
            return calling("Looking.", TOOLS[host]("boat.txt"))
        return Says(ANSWER) if ERRAND in said else calling("", DELEGATIONS[host])

    return answer


def gemini(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini" / "settings.json").write_text(json.dumps(settings))
    variables = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}
    flags = ["--yolo", "--skip-trust", "-m", "gemini-2.5-pro"]
    return variables, [*flags, "-p", TASK], [*flags, "--resume", "latest", "-p", SEQUEL]


def opencode(url, _):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": {}},
    }
    settings = {"provider": {"ours": provider}, "model": "ours/m", "autoupdate": False}
    variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
    variables |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
    return variables, ["run", "--pure", TASK], ["run", "--pure", "--continue", SEQUEL]


def copilot(url, _):
    variables = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "gpt-4.1",
    }
    return variables, ["--allow-all", "-p", TASK], ["--allow-all", "--continue", "-p", SEQUEL]


def main(host, programs, folder):
    home, project = Path(folder, "home"), Path(folder, "my café")
    for each in home, project:
        each.mkdir(parents=True)
    (project / "boat.txt").write_text(BOAT)
    (project / "log.txt").write_text(LOG)
    with Provider(model(host)) as provider:
        variables, *runs = {"gemini": gemini, "opencode": opencode, "copilot": copilot}[host](
            provider.url, home
        )
        variables |= {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "PWD": str(project),
            "TMPDIR": folder,
        }
        for arguments in runs:
            subprocess.run(
                [Path(programs, host), *arguments],
                cwd=project,
                env=variables,
                stdin=subprocess.DEVNULL,
                timeout=120,
                check=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
