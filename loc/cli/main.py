"""Where the command starts. A host waits for a hook at every step, so nothing is imported yet."""

import sys

from library_of_context.cli.loading import loading


def _handled_as_a_hook() -> bool:
    from library_of_context.cli.hooking import handle_line_from_setup

    try:
        return handle_line_from_setup(sys.argv[1:])
    except Exception as error:
        from library_of_context.cli.terminal import report, write_utf_8

        write_utf_8()
        report(error)
        return True


def main() -> None:
    if "hook" in sys.argv[1:] and _handled_as_a_hook():
        return
    with loading():
        from library_of_context.cli import commands

    commands.main()
