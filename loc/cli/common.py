"""What the commands share: the global flags, output, and errors without tracebacks."""

import json
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from library_of_context import ops
from library_of_context.cli.terminal import report, write_utf_8
from library_of_context.embedding.embedders import DEFAULT, NAMES, choice
from library_of_context.log import log_to_stderr
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_TOKEN_BUDGET, MIN_TOKEN_BUDGET
from library_of_context.model.plain import Json, loads
from library_of_context.model.values import check_id
from library_of_context.protocols.link import Config, Link
from library_of_context.store.locations import DEFAULT_PATH, location

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")
TOKEN_BUDGET = click.IntRange(MIN_TOKEN_BUDGET, MAX_TOKEN_BUDGET)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def variable(name: str) -> dict[str, Any]:
    return {"envvar": f"LIBRARY_OF_CONTEXT_{name}", "show_envvar": True}


global_flags = options(
    click.option(
        "--db",
        default=DEFAULT_PATH,
        metavar="FILE|URL",
        help="A SQLite file, or postgresql://...",
        **variable("DB"),
    ),
    click.option("--namespace", metavar="NAME", help="The collection.  [default: default]"),
    click.option(
        "--redis-url", metavar="URL", help="Cache embeddings there.", **variable("REDIS_URL")
    ),
    click.option("--no-redis", is_flag=True, help="Ignore any Redis URL."),
    click.option(
        "--ram-mb", default=256, type=click.IntRange(0), help="The cap on cached search state."
    ),
    click.option(
        "--embedder",
        metavar="NAME",
        help=f"{NAMES}.  [default: the database's own; for a new one, {DEFAULT}]",
        **variable("EMBEDDER"),
    ),
)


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


def config_of(
    db: str,
    namespace: str | None,
    redis_url: str | None,
    no_redis: bool,
    ram_mb: int,
    embedder: str | None,
) -> Config:
    try:
        check_id("--namespace", collection := "default" if namespace is None else namespace)
        choice(embedder)
        return Config(
            location(db), collection, None if no_redis else redis_url, ram_mb << 20, embedder
        )
    except InputError as error:
        raise click.UsageError(str(error)) from None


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
    from library_of_context.outputs import private_file

    for name in "SIGTERM", "SIGHUP":
        if number := getattr(signal, name, None):
            signal.signal(number, signal.default_int_handler)
    return private_file(config.database, target)


def print_json(value: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False))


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
