"""How a command finds the project that it is run in."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from library_of_context.integrations.hosts.project import project_database, root_of
from library_of_context.protocols.config import Config

R = TypeVar("R")
_SHARE_IS_RETIRED = "--share is no longer needed: a project's sessions remember each other."


def _warn_of_share(_context: click.Context, _flag: click.Parameter, given: bool) -> None:
    if given:
        click.echo(_SHARE_IS_RETIRED, err=True)


# Scripts that were written for release 2 may still give it.
share_flag = click.option(
    "--share", is_flag=True, hidden=True, expose_value=False, callback=_warn_of_share
)


def with_project_database(root: Path) -> Config:
    """The command's flags. Without --db, the database is this project's own."""
    context = click.get_current_context()
    config: Config = context.obj
    if context.find_root().get_parameter_source("db") is ParameterSource.DEFAULT:
        return replace(config, database=project_database(root))
    return config


def with_nearest_database(*, even_with_another: bool = False) -> Config:
    """As above, if the project has a database and there is none at the default path.

    One at that path may be an application's, which its scripts expect to list or to erase from.
    """
    config: Config = click.get_current_context().obj
    own = with_project_database(root_of(Path.cwd()))
    has_own, has_another = (
        isinstance(c.database, Path) and c.database.exists() for c in (own, config)
    )
    return own if has_own and (even_with_another or not has_another) else config


def pass_nearest(command: Callable[..., R]) -> Callable[..., R]:
    """Like `click.pass_obj`, for a command that works on what is stored already."""

    @wraps(command)
    def with_config(**given: Any) -> R:
        return command(with_nearest_database(), **given)

    return with_config
