"""Commands on documents."""

import sys
from pathlib import Path, PurePath
from typing import Any

import click
from tqdm import tqdm

from library_of_context import ops
from library_of_context.cli.books import described
from library_of_context.cli.common import call, print_json
from library_of_context.cli.projects import pass_nearest
from library_of_context.cli.terminal import printable
from library_of_context.documents.contents import Contents
from library_of_context.documents.folders import files_in
from library_of_context.documents.reading import read_path, read_stream, warnings_about
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import Link
from library_of_context.store.locations import side_path


def _warn(text: str) -> None:
    tqdm.write(printable(text), sys.stderr)


def _shelve(link: Link, contents: Contents, source: str, fields: Json) -> int:
    given = {"sections": contents.sections, "source": source, **fields}
    books = link.call(ops.parse(ops.ShelveSections, given))
    for warning in warnings_about(contents, source):
        _warn(warning)
    return len(books)


def _shelve_folder(link: Link, files: dict[str, Path], fields: Json) -> Json:
    ingested = skipped = 0
    for source, path in tqdm(files.items(), desc="Shelving", unit="file", disable=None):
        try:
            ingested += _shelve(link, read_path(path), source, fields)
        except (InputError, PermissionError, FileNotFoundError) as error:
            _warn(f"Skipped: {error}")
            skipped += 1
    return {"ingested": ingested, "files": len(files) - skipped, "skipped": skipped}


def _remove_deleted_files(link: Link, folder: str, files: dict[str, Path]) -> int:
    """A file that is there but cannot be read keeps its last edition."""
    present = {source for source, path in files.items() if path.exists() and path.stat().st_size}
    sources = (document.source for document in link.call(ops.ListDocuments()))
    gone = [s for s in sources if PurePath(folder) in PurePath(s).parents and s not in present]
    return sum(link.call(ops.DeleteDocument(source=source)) for source in gone)


@click.command("shelve-document")
@click.argument("path", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--source", help="[default: the absolute path, or stdin]")
@click.option("--chunk-tokens", "chapter_tokens", default=450)
@click.option("--overlap-tokens", default=60)
@click.option(
    "--replace",
    is_flag=True,
    help="For a folder, also erase what was shelved from files that are gone. "
    "For standard input, drop the source's old chunks.",
)
@described
@click.pass_obj
def shelve_document(
    config: Config, /, path: Path, source: str | None, replace: bool, **fields: Any
) -> int:
    """Store a file, a folder of them, or - for standard input.

    It reads PDF, DOCX, ODT, RTF, XLSX, XLS, ODS, PPTX, ODP, EPUB, HTML, CSV and other text.
    A file replaces its earlier edition. In a folder, hidden files, links and what git ignores
    are left out.
    """
    piped, path = str(path) == "-", path.resolve()
    source = source or ("stdin" if piped else str(path))
    fields["replace_edition"] = replace or not piped
    ops.parse(ops.ShelveSections, {"sections": (), "source": source, **fields})  # check the options
    with Link(config, "command") as link:
        if piped or not path.is_dir():
            contents = read_stream(sys.stdin.buffer, source) if piped else read_path(path)
            print_json({"ingested": _shelve(link, contents, source, fields), "source": source})
            return 0
        files = {
            str(Path(source, file.relative_to(path))): file
            for file in files_in(path)
            if not file.name.startswith(side_path(config.database).name)
        }
        report = _shelve_folder(link, files, fields) | {"source": source}
        if replace:
            report["removed"] = _remove_deleted_files(link, source, files)
    print_json(report)
    return int(bool(files) and not report["files"])


@click.command()
@pass_nearest
def documents(config: Config) -> None:
    """List the project's documents."""
    print_json(call(config, ops.ListDocuments))


@click.command("delete-document")
@click.argument("source")
@pass_nearest
def delete_document(config: Config, source: str) -> None:
    """Erase a document for good. SOURCE is as `documents` lists it, or the path of its file."""
    with Link(config, "command") as link:
        names = source, str(Path(source).resolve())
        erasures = (link.call(ops.parse(ops.DeleteDocument, {"source": name})) for name in names)
        print_json({"deleted": any(erasures)})
