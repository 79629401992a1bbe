"""`import`: bring in history that was recorded elsewhere."""

import sys
from functools import partial
from pathlib import Path
from typing import Never

import click
from tqdm import tqdm

from library_of_context.cli.common import print_json, whose
from library_of_context.cli.projects import share_flag, with_nearest_database, with_project_database
from library_of_context.cli.terminal import printable
from library_of_context.integrations.hosts.project import is_a_projects_own, project_user, root_of
from library_of_context.integrations.hosts.setup import plans
from library_of_context.integrations.importers.finding import history_of
from library_of_context.integrations.importers.importer import Importer, files_under
from library_of_context.model.errors import InputError
from library_of_context.model.values import check_id
from library_of_context.protocols.link import Link
from library_of_context.store.locations import side_path


def _warn(text: str) -> None:
    tqdm.write(printable(text), sys.stderr)


def _advance(bar: "tqdm[Never]", end: float, count: int) -> None:
    """A compressed file gives more bytes than it has."""
    bar.update(min(count, end - bar.n))


def _explain(importer: Importer) -> None:
    tally = importer.tally
    if tally.blocked:
        _warn(f"{tally.blocked} records were not imported, because they have been erased here.")
    if tally.blocked and not importer.is_whole:
        _warn("To bring them back on purpose, run this again with --restore-erased.")
    if tally.conflicts:
        _warn(
            f"{tally.conflicts} records were not restored, because their ids are in use here for "
            "other text or by another user. Erase those first, or import into another database."
        )
    if importer.requests_left_out:
        _warn(
            f"{importer.requests_left_out} requests will not show in `inspect`, because their "
            "threads have other events here."
        )
    if not importer.is_whole:
        _warn("Not all of the export is in this database. Keep the export and its source.")


def _files_of(project: Path) -> list[Path]:
    if not (found := history_of(project)):
        raise InputError(
            f"No session of Claude Code, Codex, Gemini CLI, OpenCode or Copilot CLI was started in "
            f"{project}. Run this in the project's top folder, or give the path of a file."
        )
    for host, paths in found.items():
        _warn(f"Found {len(paths)} {'file' if len(paths) == 1 else 'files'} of {host}.")
    return [path for paths in found.values() for path in paths]


@click.command("import")
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--private", is_flag=True, help="Keep these sessions out of the project's memory.")
@share_flag
@click.option("--session", "session_id", metavar="ID", help="Put it all in this one thread.")
@click.option("--keep-secrets", is_flag=True, help="Do not replace credentials with a marker.")
@click.option(
    "--restore-erased", is_flag=True, help="From an export, also restore what was erased here."
)
@whose
def import_(
    path: Path | None,
    private: bool,
    session_id: str | None,
    keep_secrets: bool,
    restore_erased: bool,
    user_id: str | None,
    collection: str | None,
) -> int:
    """Import this project's earlier sessions, or a file or a folder of history.

    With no PATH, it finds the sessions that Claude Code, Codex, Gemini CLI, OpenCode and Copilot
    CLI had in this project. Without --db, they go into the project's own database.

    A PATH may also be an export of ChatGPT or Claude.ai, a list of messages, or what `export`
    wrote. A second run adds only what is new. From our own export, --user and --collection choose
    what is restored; for other files, they say whose the threads become.
    """
    if session_id is not None:
        check_id("--session", session_id)
    project = root_of(Path.cwd())
    config = with_nearest_database() if path else with_project_database(project)
    found = files_under(path) if path else _files_of(project)
    if not (sizes := {file: file.stat().st_size for file in found}):
        raise InputError(f"{path} holds no .json, .jsonl or .zip file. Give another folder.")
    if not path and is_a_projects_own(config.database):
        plans.keep_out_of_git(side_path(config.database).parent)
    with (
        Link(config, "command") as link,
        tqdm(
            desc="Importing", total=sum(sizes.values()), unit="B", unit_scale=True, disable=None
        ) as bar,
    ):
        importer = Importer(
            link.call,
            _warn,
            project_user=project_user(config.database, project),
            private=private,
            session_id=session_id,
            keep_secrets=keep_secrets,
            user_id=user_id,
            collection=collection,
            erased_too=restore_erased,
            project=None if path else project,
        )
        for file, size in sizes.items():
            end = bar.n + size
            importer.add(file, partial(_advance, bar, end))
            bar.update(end - bar.n)
        importer.finish()
    tally = importer.tally
    print_json(tally)
    _explain(importer)
    is_empty = not (tally.threads or tally.blocked) and bool(tally.skipped or tally.skipped_files)
    return int(is_empty or not importer.is_whole)
