"""Which files each host reads, and what goes into them."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from library_of_context import hosts
from library_of_context.integrations.hosts.project import FOLDER
from library_of_context.integrations.hosts.setup import edits
from library_of_context.integrations.hosts.setup.commands import (
    command,
    naming,
    server_command,
    shell_line,
)
from library_of_context.model.plain import Json
from library_of_context.protocols.config import Config
from library_of_context.store.locations import side_path

NAME = "library-of-context"
_HOOK_SECONDS = 10  # then the host stops a hook, so that ours can never hang it
_INSTRUCTIONS = Path(__file__).parents[2] / "AGENTS.library.md"
_OUR_HOOK = re.compile(r"\blibrary_of_context\b.*\bhook\b")
Edits = dict[Path, edits.Edit]


@dataclass(frozen=True)
class Setup:
    host: str
    project: Path
    config: Config
    is_private: bool
    remove: bool

    def server(self, **more: object) -> Json | None:
        program, *arguments = server_command(self.config, self.project)
        return None if self.remove else {"command": program, "args": arguments, **more}

    def hooks(self, form: Callable[[list[str]], Json]) -> edits.Edit:
        words = [*command(self.config), "hook", self.host, *naming(self.config, self.project)]
        words += ["--private"] * self.is_private
        handler = {"type": "command", **form(words), "timeout": _HOOK_SECONDS}
        return edits.json_hooks(
            hosts.HOSTS[self.host].hook_events,
            None if self.remove else handler,
            lambda each: isinstance(each, dict) and bool(_OUR_HOOK.search(str(each))),
        )

    def instructions(self) -> edits.Edit:
        text = None if self.remove else _INSTRUCTIONS.read_text("utf-8")
        return edits.block(f"<!-- {NAME} -->", f"<!-- /{NAME} -->", text)

    def git(self, *query: str) -> str | None:
        """None outside a repository, or where there is no git."""
        try:
            done = subprocess.run(
                ["git", "rev-parse", *query], cwd=self.project, capture_output=True, check=True
            )
        except (OSError, subprocess.CalledProcessError):
            return None
        return os.fsdecode(done.stdout).rstrip("\r\n")

    def private(self, files: dict[str, edits.Edit]) -> Edits:
        """Files for this machine alone. The clone's own list keeps them out of git."""
        found = {self.project / name: edit for name, edit in files.items()}
        if exclude := self.git("--git-path", "info/exclude"):
            prefix = re.sub(r"[\\*?\[]", r"\\\g<0>", self.git("--show-prefix") or "")
            listed = None if self.remove else "".join(f"/{prefix}{name}\n" for name in files)
            label = f"{NAME} for {self.host} in /{prefix}."
            found[(self.project / exclude).resolve()] = edits.block(
                f"# {label}", f"# End of {label}", listed
            )
        return found


def _claude_code(setup: Setup) -> Edits:
    """The server has the local scope, whose key is the repository's root."""
    user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
    common = (setup.project / (setup.git("--git-common-dir") or "")).resolve()
    root = common.parent if common.name == ".git" else setup.git("--show-toplevel") or setup.project
    keys = ["projects", Path(root).as_posix(), "mcpServers", NAME]
    # Cursor reads these hooks too, and older Claude Codes. They ignore `args`, and would start a
    # bare Python on the event. On Windows, Git Bash would misread the line.
    shell = {"shell": "powershell"} if os.name == "nt" else {}
    hooks = setup.hooks(lambda words: {"command": shell_line(words), **shell})
    files = {".claude/settings.local.json": hooks, "CLAUDE.local.md": setup.instructions()}
    return {user: edits.json_entry(keys, setup.server(type="stdio")), **setup.private(files)}


def _codex(setup: Setup) -> Edits:
    files = {
        ".codex/config.toml": edits.toml_entry(["mcp_servers", NAME], setup.server()),
        ".codex/hooks.json": setup.hooks(lambda words: {"command": shell_line(words)}),
    }
    override = setup.project / "AGENTS.override.md"  # where there is one, Codex reads it alone
    agents = override if override.exists() else setup.project / "AGENTS.md"
    return {**setup.private(files), agents: setup.instructions()}


def _cursor(setup: Setup) -> Edits:
    rule = f"---\nalwaysApply: true\n---\n{_INSTRUCTIONS.read_text('utf-8')}"
    return setup.private(
        {
            ".cursor/mcp.json": edits.jsonc_entry(["mcpServers", NAME], setup.server(type="stdio")),
            f".cursor/rules/{NAME}.mdc": lambda _: "" if setup.remove else rule,
        }
    )


HOSTS = {"codex": _codex, "claude-code": _claude_code, "cursor": _cursor}


def _ignore_all(text: str) -> str:
    return text or "*\n"


def keep_out_of_git(folder: Path) -> None:
    change = edits.planned(folder / ".gitignore", _ignore_all)
    if change.new != change.old:
        change.apply()


def changes(setup: Setup) -> list[edits.PlannedEdit]:
    """Every file is read and checked here, before any is written."""
    wanted = HOSTS[setup.host](setup)
    if not setup.remove and side_path(setup.config.database).parent == setup.project / FOLDER:
        wanted = {setup.project / FOLDER / ".gitignore": _ignore_all, **wanted}
    planned = (edits.planned(path, edit) for path, edit in wanted.items())
    return [change for change in planned if change.new != change.old]
