"""Read the records that hosts keep of their conversations."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from library_of_context.core.dialects import DIALECTS
from library_of_context.core.errors import InputError
from library_of_context.core.parts import readable
from library_of_context.integrations.entries import Checker
from library_of_context.integrations.transcripts import chatgpt, claude_code, codex, files, plain
from library_of_context.integrations.transcripts.found import Found, Ignored, Records, Said, Skipped

SUFFIXES = (".json", ".jsonl", ".ndjson", ".zip")
_LOOKAHEAD = 1000  # records; a transcript may open with a run of bookkeeping


def _by_format(records: Records, path: Path) -> Iterator[Found] | None:
    opening = []
    for place, record in islice(records, _LOOKAHEAD):
        opening.append((place, record))
        every = chain(opening, records)
        if isinstance(record, dict) and claude_code.recognises(record):
            return claude_code.read(every)
        if isinstance(record, dict) and codex.recognises(record):
            return codex.read(every, plain.thread_name(path))
        if isinstance(record, dict) and chatgpt.recognises(record):
            return chatgpt.read(every)
        if plain.recognises(record):
            return plain.read(every, path)
    return None


def _found(path: Path, progress: files.Progress) -> Iterator[Found]:
    damaged: list[Skipped] = []

    def sound(records: Records) -> Records:
        for place, record in records:
            if isinstance(record, Skipped):
                damaged.append(record)
            else:
                yield place, record

    suffix, size = path.suffix.lower(), path.stat().st_size
    with path.open("rb") as file:
        if suffix in (".jsonl", ".ndjson"):
            records = files.of_lines(file, progress)
        else:
            records = (files.of_zip if suffix == ".zip" else files.of_document)(
                file, size, progress
            )
        if (found := _by_format(sound(records), path)) is None:
            why = f" ({damaged[0].place}: {damaged[0].reason})" if damaged else ""
            raise InputError(
                f"it holds no conversation{why}. Give a Claude Code transcript, a Codex rollout, "
                "a ChatGPT export, or a JSON list of messages with `role` and `content`, in UTF-8"
            )
        yield from found
    yield from damaged


def read(
    path: Path,
    *,
    into: str | None = None,
    keep_secrets: bool = False,
    progress: files.Progress = int,
) -> Iterator[Found]:
    """Every entry is fit to be stored, and marked so that it is stored once.

    Raises InputError, with a reason that lacks the path, for a file that is not a transcript.
    """
    checker = Checker(keep_secrets=keep_secrets)
    counts: Counter[tuple[str, int | str]] = Counter()
    for found in _found(path, progress):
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
        entry, print_ = checked
        counts[key := (found.session_id, entry.event_id or print_)] += 1
        if into and into != found.session_id:
            # Another conversation in that thread may say the same, so each message needs an id.
            mark = hashlib.sha256(ascii((key, counts[key])).encode()).hexdigest()[:12]
            found, entry = Said(found.place, into, entry), replace(entry, event_id=mark)
        elif not entry.event_id:
            entry = replace(entry, occurrence=counts[key])
        elif counts[key] > 1:  # some providers number the calls of each reply from zero
            entry = replace(entry, event_id=f"{entry.event_id[:500]}:{counts[key]}")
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
