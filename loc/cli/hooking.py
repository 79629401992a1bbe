"""A hook's process. Nearly all of its time goes on imports, so it makes as few as it can.

If a server is running on the database, the event goes there unread. Only if there is none does
this process load the library.
"""

import gc
import os
import sys

from library_of_context.cli.terminal import report, write_utf_8
from library_of_context.protocols.hooks.forwarding import (
    HOSTS,
    MAX_EVENT_BYTES,
    HookCall,
    forwarded,
)
from library_of_context.protocols.proxy.identity import RUN_VARIABLE, proxy_token
from library_of_context.store import leaders
from library_of_context.store.locations import Location, location


def _is_proxied(host: str, database: Location) -> bool:
    """A token alone may be left over in the user's shell, so it must be a running daemon's."""
    if os.environ.get(RUN_VARIABLE) == host:
        return True
    token = proxy_token(host, os.environ)
    daemon = leaders.leader(database, "daemon") if token else None
    return daemon is not None and daemon.token == token


def _answered_here(database: Location, call: HookCall) -> bytes:
    """It matches by words: a hook cannot wait for a model to load."""
    from library_of_context.integrations.hosts import hooks
    from library_of_context.log import log_to_stderr
    from library_of_context.protocols.link import Config, Link

    log_to_stderr()
    with Link(Config(database, call.collection, embedder="none"), "command") as link:
        return hooks.output(call, link.call)


def handle(database: Location, collection: str, host: str, *, share: bool) -> None:
    event = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)
    call = HookCall(host, collection, share, _is_proxied(host, database), event).checked()
    output = forwarded(database, call)
    sys.stdout.buffer.write(_answered_here(database, call) if output is None else output)
    sys.stdout.flush()


def exit_if_from_setup(words: list[str]) -> None:
    """Handle the event and exit, if the line has the form that `setup` writes. Else do nothing."""
    share = words[-1] == "--share"
    match words[:-1] if share else words:
        case ["--db", database, *more, "hook", host] if host in HOSTS and len(more) % 2 == 0:
            flags = dict(zip(more[::2], more[1::2], strict=True))
        case _:
            return
    if not flags.keys() <= {"--namespace", "--embedder"}:
        return
    gc.disable()  # imports make many objects and no garbage
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting NumPy's threads nearly doubles its import
    write_utf_8()
    try:
        handle(location(database), flags.get("--namespace", "default"), host, share=share)
    except Exception as error:
        report(error)
    sys.stderr.flush()
    os._exit(0)  # all is closed, and freeing each module would take a tenth of the time
