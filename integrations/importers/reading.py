"""Read the records that hosts keep of their conversations.

`files.py` turns a file into JSON records, and the first record that a reader recognises decides the
format. The reader turns records into entries. A file of Claude Code or Codex is read twice, first
to find the turns that were rewound. `read` then checks each entry, and gives it an id or an
occurrence number by which a second import knows it.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from library_of_context.dialects import DIALECTS
from library_of_context.integrations.importers import (
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    copilot,
    files,
    gemini_cli,
    opencode,
    plain,
    rewinds,
)
from library_of_context.integrations.importers.compression import unpacked
from library_of_context.integrations.importers.entries import Checker
from library_of_context.integrations.importers.finding import is_within
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.model.errors import InputError
from library_of_context.model.parts import readable
from library_of_context.ops.transfer import nth_id

_LINES_SUFFIXES = {".jsonl", ".ndjson"}
_ID_CHARS = 12  # of a hash in hex; a second import must give the same ids, so this cannot change
_FORMATS = (
    "a session of Claude Code, Codex, Gemini CLI, OpenCode or Copilot CLI, an export of ChatGPT "
    "or Claude.ai, or a list of messages with `role` and `content`, as JSON in UTF-8"
)


def _suffixes(path: Path) -> set[str]:
    return {suffix.lower() for suffix in path.suffixes}


def looks_like_one(path: Path) -> bool:
    """By its name alone. A suffix may be followed by another, such as .zst or .bak."""
    is_metadata = path.name.endswith(".meta.json")  # Claude Code keeps one beside each subagent's
    is_json = bool(_suffixes(path) & {".json", ".zip", *_LINES_SUFFIXES})
    return (is_json and not is_metadata) or path.match(opencode.DATABASES)


def _with_rewinds(found: Iterator[Found], rewound: set[str]) -> Iterator[Found]:
    for one in found:
        if isinstance(one, Said) and one.place in rewound:
            one = one._replace(entry=replace(one.entry, abandoned=True))
        yield one


def _host_reader(record: object, path: Path) -> Callable[[Records], Iterator[Found]] | None:
    if not isinstance(record, dict):
        return None
    if claude_code.recognises(record):
        rewound = rewinds.of_claude_code(_looked_ahead(path))
        return lambda records: _with_rewinds(claude_code.read(records), rewound)
    if codex.recognises(record):
        rewound = rewinds.of_codex(_looked_ahead(path))
        return lambda records: _with_rewinds(codex.read(records, plain.thread_name(path)), rewound)
    if gemini_cli.recognises(record):
        return lambda records: gemini_cli.read(records, path)
    if copilot.recognises(record):
        return lambda records: copilot.read(records, plain.thread_name(path))
    if opencode.recognises(record):
        return opencode.read
    if claude_ai.recognises(record):
        return claude_ai.read
    return chatgpt.read if chatgpt.recognises(record) else None


def _flattened(records: Records) -> Records:
    for place, record in records:
        if isinstance(record, list):
            yield from ((f"{place}, item {n}", item) for n, item in enumerate(record, 1))
        else:
            yield place, record


def _by_format(records: Records, path: Path) -> Iterator[Found] | None:
    opening = []
    for place, record in islice(records, files.OPENING_RECORDS):
        opening.append((place, record))
        every = chain(opening, records)
        for item in record[: files.OPENING_RECORDS] if isinstance(record, list) else [record]:
            if reader := _host_reader(item, path):
                return reader(_flattened(every))
        if plain.recognises(record):
            return plain.read(every, path)
    if opening:
        raise InputError(f"its format is not one that we read. Give {_FORMATS}")
    return None


@contextmanager
def _opened(path: Path, progress: files.Progress, project: Path | None = None) -> Iterator[Records]:
    with unpacked(path) as file:
        if file.peek(len(opencode.SQLITE_HEADER)).startswith(opencode.SQLITE_HEADER):
            yield opencode.of_database(path, lambda at: not project or is_within(at, project))
        elif path.suffix.lower() == ".zip":
            yield files.of_zip(file, path.stat().st_size, progress)
        else:
            as_lines = bool(_suffixes(path) & _LINES_SUFFIXES)
            yield files.of_json(file, progress, named_as_lines=as_lines)


def _looked_ahead(path: Path) -> Records:
    """The records, as far as they can be read. The reading that follows reports any damage."""
    with suppress(InputError), _opened(path, int) as records:
        yield from _flattened(records)


def _found(path: Path, progress: files.Progress, project: Path | None) -> Iterator[Found]:
    damaged: list[Skipped] = []

    def sound(records: Records) -> Records:
        for place, record in records:
            if isinstance(record, Skipped):
                damaged.append(record)
            else:
                yield place, record

    with _opened(path, progress, project) as records:
        if (found := _by_format(sound(records), path)) is None:
            if not damaged:
                raise InputError("it is empty")
            first = damaged[0]
            raise InputError(
                f"none of it can be read ({first.place}: {first.reason}). Give {_FORMATS}"
            )
        yield from found
    yield from damaged


def read(
    path: Path,
    *,
    into: str | None = None,
    keep_secrets: bool = False,
    progress: files.Progress = int,
    project: Path | None = None,
) -> Iterator[Found]:
    """Every entry is fit to be stored, and marked so that it is stored once.

    From a database that holds many projects' sessions, only those of `project` are read, if given.

    Raises InputError, with a reason that lacks the path, for a file that is not a transcript.
    """
    checker = Checker(keep_secrets=keep_secrets)
    counts: Counter[tuple[str, int | str]] = Counter()
    for found in _found(path, progress, project):
        if not isinstance(found, Said):
            yield found
            continue
        try:
            checked = checker.checked(found.session_id, found.entry)
        except InputError as error:
            yield Skipped(found.place, str(error).rstrip("."))
            continue
        if checked is None:
            yield Ignored(found.place)
            continue
        entry, fingerprint = checked
        counts[key := (found.session_id, entry.event_id or fingerprint)] += 1
        if into and into != found.session_id:
            # Another conversation in that thread may say the same, so each message needs an id.
            event_id = hashlib.sha256(ascii((key, counts[key])).encode()).hexdigest()[:_ID_CHARS]
            found, entry = Said(found.place, into, entry), replace(entry, event_id=event_id)
        elif not entry.event_id:
            entry = replace(entry, occurrence=counts[key])
        else:
            entry = replace(entry, event_id=nth_id(entry.event_id, counts[key]))
        yield found._replace(entry=entry)


def turns_in(path: Path) -> Iterator[tuple[str, str, str | None]]:
    """The role, the text and the ISO time of each turn that has text."""
    try:
        for found in read(path):
            if isinstance(found, Said) and not (entry := found.entry).abandoned:
                role, parts = DIALECTS[entry.dialect].read(entry.message)
                if not entry.echo and (text := readable(parts)).strip():
                    yield role, text, entry.occurred_at
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
