"""The command line."""

import sys


def main() -> None:
    """A host waits for a hook at each step, so the line that `setup` writes goes around click."""
    if "hook" in sys.argv:
        from library_of_context.cli.hooking import exit_if_from_setup

        exit_if_from_setup(sys.argv[1:])
    from library_of_context.cli import commands

    commands.main()
