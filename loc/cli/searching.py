"""`search`: find words in every session. It loads no model and no index, and so starts quickly."""

import shlex
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import cache

import click
import msgspec

from library_of_context.cli.projects import with_nearest_database
from library_of_context.cli.terminal import printable
from library_of_context.hosts import HOSTS
from library_of_context.hosts.profile import UNNAMED
from library_of_context.model.projects import Origin
from library_of_context.model.values import ThreadKey
from library_of_context.store.opening import open_store
from library_of_context.store.scanning import Found, scan
from library_of_context.store.statements import NoLibraryError
from library_of_context.store.titles import Titled, titled

_BEFORE_CHARS, _AFTER_CHARS = 80, 220  # of the text around a match
_MOST_QUERY_CHARS = 4000


class Match(msgspec.Struct):
    session_id: str
    title: str
    host: str | None
    branch: str | None
    subagent_of: str | None
    private: bool
    resume: str | None  # a command line
    event_id: str
    role: str
    date: str  # in ISO 8601
    text: str
    has_every_word: bool


def _resume(session_id: str, origin: Origin) -> str | None:
    """A subagent is reached through the session that started it."""
    host, session = HOSTS.get(origin.host), origin.parent if origin.is_subagent else session_id
    if not (host and host.resume_command and session) or session.startswith((UNNAMED, "-")):
        return None
    return shlex.join([*host.resume_command, session])


def _match(found: Found, thread: Titled) -> Match:
    event, origin = found.event, thread.state.origin
    start, end = max(0, found.at - _BEFORE_CHARS), found.at + _AFTER_CHARS
    text = "…" * (start > 0) + found.text[start:end] + "…" * (end < len(found.text))
    when = datetime.fromtimestamp(event.occurred_at, UTC)
    return Match(
        session_id=found.session_id,
        title=thread.title,
        host=origin.host or None,
        branch=origin.branch or None,
        subagent_of=origin.parent or None,
        private=thread.state.private,
        resume=_resume(found.session_id, origin),
        event_id=event.event_id,
        role=event.role,
        date=when.astimezone(timezone(timedelta(seconds=event.utc_offset))).isoformat(
            "T", "seconds"
        ),
        text=text,
        has_every_word=found.has_every_word,
    )


def _session_lines(matches: list[Match]) -> list[str]:
    first = matches[0]
    about = [
        f"session {first.session_id}",
        first.subagent_of and "a subagent",
        first.branch and f"on {first.branch}",
        first.private and "private",
    ]
    return [
        f"{first.date[:16].replace('T', ' ')}  {first.title or '(no title)'}",
        f"  {', '.join(part for part in about if part)}",
        *(f"  {match.role}: {' '.join(match.text.split())}" for match in matches),
        *([f"  Resume: {first.resume}"] if first.resume else []),
    ]


def _as_text(matches: list[Match]) -> str:
    """Each session stands where its best match does."""
    by_session: dict[str, list[Match]] = {}
    for match in matches:
        by_session.setdefault(match.session_id, []).append(match)
    blocks = ["\n".join(_session_lines(some)) for some in by_session.values()]
    notice = [] if matches[0].has_every_word else ["Nothing has all of the words. These have some."]
    return printable("\n\n".join(notice + blocks))


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", default=20, type=click.IntRange(1), help="The most matches.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def search(words: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search every thread of the collection, with its tool calls and results."""
    config = with_nearest_database(even_with_another=True)
    query = " ".join(words).encode(errors="replace").decode()
    if not query.strip() or len(query) > _MOST_QUERY_CHARS:
        raise click.UsageError(f"Give some words, in {_MOST_QUERY_CHARS:,} characters at most.")
    matches = []
    with suppress(NoLibraryError), closing(open_store(config.database, read_only=True)) as store:
        thread = cache(lambda session_id: titled(store, ThreadKey(config.namespace, session_id)))
        found = scan(store, config.namespace, query, limit)
        matches = [_match(each, thread(each.session_id)) for each in found]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(matches)).decode())
    else:
        click.echo(_as_text(matches) if matches else f"No match in {config.database}.")
