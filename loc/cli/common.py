"""What the commands share: options, calls and output."""

import json
import signal
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from library_of_context import ops
from library_of_context.cli.flags import options
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_TOKEN_BUDGET, MIN_TOKEN_BUDGET
from library_of_context.model.plain import Json, loads
from library_of_context.model.values import check_id
from library_of_context.outputs import private_file
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import Link

R = TypeVar("R")
TOKEN_BUDGET = click.IntRange(MIN_TOKEN_BUDGET, MAX_TOKEN_BUDGET)


def _checked_id(_: click.Context, flag: click.Parameter, value: str | None) -> str | None:
    try:
        check_id(flag.opts[0], "unnamed" if value is None else value)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    return value


whose = options(
    click.option("--user", "user_id", metavar="ID", callback=_checked_id, help="Only this user."),
    click.option(
        "--collection", metavar="NAME", callback=_checked_id, help="Only this collection."
    ),
)


def json_object(text: str) -> Json:
    """A click type."""
    if not isinstance(value := loads(text), dict):
        raise ValueError('It must be a JSON object, such as {"kind": "note"}.')
    return value


def call(config: Config, kind: type[ops.Op[R]], **fields: Any) -> R:
    op = ops.parse(kind, fields)
    with Link(config, "command") as link:
        return link.call(op)


def output_file(config: Config, target: Path) -> AbstractContextManager[Path]:
    """A signal then stops the command as Ctrl+C does, which removes an unfinished file."""
    for name in "SIGTERM", "SIGHUP":
        if number := getattr(signal, name, None):
            signal.signal(number, signal.default_int_handler)
    return private_file(config.database, target)


def print_json(value: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False))
