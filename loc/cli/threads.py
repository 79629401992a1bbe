"""Commands on threads."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from library_of_context.cli.common import call, print_json
from library_of_context.cli.outputs import private_file
from library_of_context.core import ops
from library_of_context.core.values import ThreadKey
from library_of_context.protocols.link import Config
from library_of_context.store import open_store

_EVERY_THREAD = 2**31


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def threads(config: Config, as_json: bool) -> None:
    """List the collection's threads, the latest first."""
    found = []
    if config.database.exists():
        with closing(open_store(config.database, read_only=True)) as store:
            found = store.threads(config.namespace, None, _EVERY_THREAD, None)
    if as_json:
        print_json(found)
        return
    click.echo(
        f"{'Last event':16}  {'Events':>7}  Session"
        if found
        else f"No threads in {config.database}."
    )
    for thread in found:
        last = datetime.fromtimestamp(thread.updated_at, UTC).astimezone()
        click.echo(f"{last:%Y-%m-%d %H:%M}  {thread.event_count:7}  {thread.session_id}")


@click.command()
@click.argument("session")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page."
)
@click.pass_obj
def inspect(config: Config, session: str, output: Path | None) -> None:
    """Show what the model saw in each request of a thread, and why."""
    from library_of_context.inspection.page import html
    from library_of_context.inspection.report import gather
    from library_of_context.inspection.summary import text

    with closing(open_store(config.database, read_only=True)) as store:
        found = gather(store, ThreadKey(config.namespace, session))
    if output is None:
        click.echo(text(found))
        return
    with private_file(config, output) as file:
        file.write_text(html(found), encoding="utf-8")
    click.echo(
        f"Wrote {output}. It holds the thread's text, so keep it as private as the database."
    )


@click.command()
@click.argument("session")
@click.option("--event", "event_id", metavar="ID", help="Erase only this event.")
@click.pass_obj
def forget(config: Config, session: str, event_id: str | None) -> None:
    """Erase a thread, or one of its events, for good."""
    if event_id is None:
        print_json({"forgotten": call(config, ops.ForgetThread, session_id=session)})
    else:
        print_json({"forgotten": call(config, ops.Forget, session_id=session, event_id=event_id)})
