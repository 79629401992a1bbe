"""The group of all commands. A command's module loads only when it is asked for."""

import sys
from importlib import import_module
from typing import Any

import click

from library_of_context import __version__
from library_of_context.cli.flags import config_of, global_flags
from library_of_context.cli.loading import loading
from library_of_context.cli.terminal import run

_MODULES = {
    "savings": "savings",
    "quickstart": "quickstart",
    "run": "running",
    "serve": "serve",
    "setup": "hosts",
    "hook": "hook",
    "import": "importing",
    "search": "searching",
    "threads": "threads",
    "inspect": "threads",
    "forget": "threads",
    "shelve": "books",
    "shelve-document": "documents",
    "documents": "documents",
    "delete-document": "documents",
    "consult": "books",
    "desk": "books",
    "watch-desk": "books",
    "discard": "books",
    "purge": "books",
    "stats": "upkeep",
    "doctor": "upkeep",
    "reembed": "embedding",
    "backup": "upkeep",
    "export": "upkeep",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        with loading():
            found = vars(import_module(f"{__package__}.{_MODULES[cmd_name]}")).values()
        return next(c for c in found if isinstance(c, click.Command) and c.name == cmd_name)


@click.group(
    cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__)
@global_flags
@click.pass_context
def cli(context: click.Context, /, **flags: Any) -> None:
    """Virtual memory for LLM agents. Start with `quickstart`. These flags go before the command."""
    context.obj = config_of(**flags)


def main() -> None:
    command = next((word for word in sys.argv[1:] if word in _MODULES), None)
    status = run(cli, "library-of-context")
    sys.exit(0 if command == "hook" else status)  # any other status would disturb the hook's host
