"""Commands on the database as a whole."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

import click
from tqdm import tqdm

from library_of_context import ops
from library_of_context.cli.common import call, output_file, print_json, whose
from library_of_context.cli.projects import pass_nearest
from library_of_context.model.errors import InputError, StorageError
from library_of_context.model.plain import Json
from library_of_context.protocols.config import Config
from library_of_context.store import archive
from library_of_context.store.opening import open_store

_LOW_DISK_BYTES = 100 * 2**20  # little more than one message of the largest size takes


@click.command()
@pass_nearest
def stats(config: Config) -> None:
    """Print what is stored, and the state of the runtime."""
    print_json(call(config, ops.Stats))


@click.command()
@pass_nearest
def doctor(config: Config) -> int:
    """Open or create the database, check it, and say what to do."""
    report: Json = {"namespace": config.namespace}
    advice, problems = [], []
    try:
        report = call(config, ops.Stats)
        with closing(open_store(config.database, read_only=True)) as store:
            problems = store.problems()
        advice += ["Restore a backup. `export` saves what can still be read."] if problems else []
        if (
            isinstance(file := config.database, Path)
            and shutil.disk_usage(file).free < _LOW_DISK_BYTES
        ):
            advice.append("The disk is nearly full. Free some space, or run `purge`.")
    except StorageError as error:
        problems = [str(error)]
        advice.append("Put that right, or restore a backup, and run `doctor` again.")
    redis = (report.get("redis") or {}).get("state", "off")
    if redis == "unreachable":
        advice.append(
            "Redis does not answer. Results are the same without it; start it or pass `--no-redis`."
        )
    if error_text := report.get("embedder", {}).get("error"):
        advice.append(f"{error_text} Check `--embedder`, and the network for a first download.")
    if failed := report.get("sqlite", {}).get("failed_embeddings"):
        advice.append(f"{failed} texts could not be embedded. A thread's status says why.")
    status = {"sqlite": "failed" if problems else "ok", "ram": "ok", "redis": redis}
    print_json({**report, "status": status, "problems": problems, "advice": advice})
    for line in problems[:1] + advice if problems else ():
        click.echo(line, err=True)
    return 1 if problems else 0


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@pass_nearest
def backup(config: Config, path: Path) -> None:
    """Copy the database to a new file, also while it is in use."""
    if path.exists():
        raise InputError(f"{path} exists, and a backup never overwrites. Give a new name.")
    with (
        closing(open_store(config.database, read_only=True)) as store,
        output_file(config, path) as file,
    ):
        store.backup(file)
    print_json({"backup": str(path), "bytes": path.stat().st_size})


@click.command()
@click.argument("path", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="The same as PATH."
)
@whose
@pass_nearest
def export(
    config: Config,
    path: Path | None,
    output: Path | None,
    user_id: str | None,
    collection: str | None,
) -> None:
    """Write every collection as JSON Lines that `import` restores, to PATH or standard output."""
    target = output or path
    if user_id is not None:
        collection = collection or config.namespace
    with (
        closing(open_store(config.database, read_only=True)) as store,
        closing(store.export(collection, user_id)) as stored,
    ):
        lines = tqdm(archive.written(stored), desc="Exporting", unit="line", disable=None, delay=1)
        if target is None or str(target) == "-":
            sys.stdout.buffer.writelines(lines)
            return
        with output_file(config, target) as file, file.open("wb") as out:
            out.writelines(lines)
    print_json({"export": str(target), "bytes": target.stat().st_size})
