"""Commands on threads."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.cli import money
from library_of_context.cli.common import call, output_file, print_json, whose
from library_of_context.cli.projects import pass_nearest
from library_of_context.cli.terminal import printable
from library_of_context.inspection import summary
from library_of_context.inspection.page import html
from library_of_context.inspection.report import gather
from library_of_context.model.errors import NotFoundError
from library_of_context.model.plain import Json
from library_of_context.model.values import ThreadKey
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import Link
from library_of_context.store.lookup import latest_threads
from library_of_context.store.opening import open_store
from library_of_context.store.statements import NoLibraryError
from library_of_context.store.titles import titled
from library_of_context.store.values import Seen

_SESSION_CHARS = 36  # a UUID; a longer id pushes its own title aside
_EVERY_THREAD = 2**31  # a limit that no collection reaches


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@whose
@pass_nearest
def threads(config: Config, as_json: bool, user_id: str | None, collection: str | None) -> None:
    """List the collection's threads, the latest first."""
    found, totals = [], {}
    collection = collection or config.namespace
    with suppress(NoLibraryError), closing(open_store(config.database, read_only=True)) as store:
        for thread in latest_threads(store, collection, user_id, _EVERY_THREAD, None):
            title = titled(store, ThreadKey(collection, thread.session_id)).title
            found.append(replace(thread, title=title or thread.title))
        totals = store.totals(collection)
    if as_json:
        print_json(
            [thread.to_dict() | money.fields(totals.get(thread.session_id)) for thread in found]
        )
        return
    width = min(_SESSION_CHARS, max((len(thread.session_id) for thread in found), default=0))
    heading = f"{'Last event':16}  {'Events':>7}  {money.HEADINGS}  {'Session':{width}}  Title"
    click.echo(heading if found else f"No threads in {config.database}.")
    for thread in found:
        last = datetime.fromtimestamp(thread.updated_at, UTC).astimezone()
        cost = money.cells(totals.get(thread.session_id))
        line = f"{last:%Y-%m-%d %H:%M}  {thread.event_count:7}  {cost}  {thread.session_id:{width}}"
        click.echo(printable(f"{line}  {thread.title}".rstrip()))
    if listed := [totals[thread.session_id] for thread in found if thread.session_id in totals]:
        click.echo(money.in_all(listed))


@click.command()
@click.argument("session")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page."
)
@click.option("--find", "phrase", metavar="TEXT", help="Say which requests held this, and why not.")
@pass_nearest
def inspect(config: Config, session: str, output: Path | None, phrase: str | None) -> None:
    """Show what the model saw in each request of a thread, and why."""
    with closing(open_store(config.database, read_only=True)) as store:
        found = gather(store, ThreadKey(config.namespace, session), phrase)
    if phrase is not None:
        click.echo(summary.found(found, phrase, partial(click.style, reverse=True)))
    elif output is None:
        click.echo(summary.text(found))
    if output is None:
        return
    with output_file(config, output) as file:
        file.write_text(html(found), encoding="utf-8")
    click.echo(
        f"Wrote {output}. It holds the thread's text, so keep it as private as the database."
    )


def _subagents(config: Config, key: ThreadKey) -> list[str]:
    """Those that a host's session started, then those that they started, and so on."""
    started: dict[str, list[str]] = {}
    with suppress(NoLibraryError), closing(open_store(config.database, read_only=True)) as store:
        if not ((own := store.changes(key, Seen())) and own.state.origin.host):
            return []
        for session_id in store.sessions(key.collection):
            thread = store.changes(ThreadKey(key.collection, session_id), Seen())
            if thread and thread.user_id == own.user_id and session_id != key.session_id:
                started.setdefault(thread.state.origin.parent, []).append(session_id)
    family = [key.session_id]
    for parent in family:
        family += started.get(parent, ())
    return family[1:]


def _forget_in_thread(config: Config, session: str, event_id: str | None, within: Json) -> None:
    fields, subagents = within | {"as_operator": True}, []
    with Link(config, "command") as link:
        if event_id is None:
            subagents = _subagents(
                config, ThreadKey(within["collection"] or config.namespace, session)
            )
            for each in reversed([session, *subagents]):  # so that a second run finds what is left
                found = link.call(ops.parse(ops.ForgetThread, fields | {"session_id": each}))
        else:
            fields |= {"session_id": session, "event_id": event_id}
            found = link.call(ops.parse(ops.Forget, fields))
    print_json({"forgotten": found} | ({"subagents": len(subagents)} if subagents else {}))
    if not found:
        what = "no such thread" if event_id is None else "no event with that id in that thread"
        raise NotFoundError(
            f"Nothing was erased: {config.database} has {what}. `threads` and `inspect` show them."
        )


@click.command()
@click.argument("session", required=False)
@click.option("--event", "event_id", metavar="ID", help="Erase only this event.")
@whose
@click.option("--everything", is_flag=True, help="Erase all of the --collection, books too.")
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Erase the events that are older than this.",
)
@pass_nearest
def forget(
    config: Config,
    session: str | None,
    event_id: str | None,
    user_id: str | None,
    collection: str | None,
    everything: bool,
    days: float | None,
) -> None:
    """Erase a thread, one of its events, a user, a collection or old events, for good.

    A coding agent's session is erased with its subagents.
    """
    within = {"user_id": user_id, "collection": collection}
    if days is not None and not everything and (session, event_id) == (None, None):
        print_json({"events": call(config, ops.ForgetOlder, days=days, **within)})
    elif days is not None:
        raise click.UsageError("--older-than goes only with --user and --collection.")
    elif everything and collection and (session, event_id, user_id) == (None, None, None):
        print_json({"threads": call(config, ops.ForgetCollection, name=collection)})
    elif everything or (session is None and (user_id is None or event_id is not None)):
        raise click.UsageError(
            "Say what to erase: SESSION [--event ID], --user ID, --older-than DAYS, "
            "or --collection NAME --everything."
        )
    elif session is None:
        print_json({"threads": call(config, ops.ForgetUser, **within)})
    else:
        _forget_in_thread(config, session, event_id, within)
