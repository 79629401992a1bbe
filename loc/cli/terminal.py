"""Text and errors on the terminal."""

import io
import os
import sys

import click

from library_of_context.log import log_to_stderr
from library_of_context.model.errors import LibraryError


def write_utf_8() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def printable(text: str) -> str:
    """Stored text must not drive the terminal."""
    return "".join(
        c if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f") else " " for c in text
    )


def report(error: Exception) -> None:
    """With no traceback."""
    if isinstance(error, LibraryError | OSError):
        print(f"Error: {printable(str(error))}", file=sys.stderr)
    elif os.environ.get("LIBRARY_OF_CONTEXT_DEBUG"):
        raise error
    else:
        advice = "Set LIBRARY_OF_CONTEXT_DEBUG=1 for the details, and report it."
        print(f"Error: a defect, {type(error).__name__}. {advice}", file=sys.stderr)


def run(command: click.Command, name: str) -> int:
    """The exit status: 0 for success, 1 for failure, 2 for a usage error."""
    write_utf_8()
    log_to_stderr()
    try:
        return int(command.main(prog_name=name, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        click.echo("Stopped.", err=True)
    except Exception as error:
        report(error)
    return 1
