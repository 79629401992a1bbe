"""The flags that go before any command. A hook loads this, so it imports little."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from library_of_context.embedding.embedders import DEFAULT, NAMES, choice
from library_of_context.model.errors import InputError
from library_of_context.model.values import check_id
from library_of_context.protocols.config import Config
from library_of_context.store.locations import DEFAULT_PATH, location

F = TypeVar("F", bound=Callable[..., Any])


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


project_flag = click.option(
    "--project",
    default=".",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Which project this is, in a database that several share.",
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
