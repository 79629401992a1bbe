"""What a hook's process does. Nearly all of its time goes on imports, so this module has few.

If a server is running on the database, the event goes there unread. Only if there is none does
this process load the library.
"""

import os
import sys
from pathlib import Path

from library_of_context.cli.loading import loading
from library_of_context.hosts import HOSTS, HOSTS_WITH_HOOKS, Host
from library_of_context.hosts.profile import RUN_VARIABLE
from library_of_context.integrations.hosts.project import PRIVATE_VARIABLE, project_user
from library_of_context.protocols.hooks.forwarding import MAX_EVENT_BYTES, HookCall, forwarded
from library_of_context.store import leaders
from library_of_context.store.locations import Location, location

_GLOBAL_FLAGS = {"--db", "--namespace", "--embedder"}  # those that `setup` passes on


def _is_proxied(host: Host, database: Location) -> bool:
    """A token alone may be left over in the user's shell, so it must be a running daemon's."""
    if os.environ.get(RUN_VARIABLE) == host.name:
        return True
    token = host.proxy_token(os.environ)
    daemon = leaders.leader(database, "daemon") if token else None
    return daemon is not None and daemon.token == token


def _answered_here(database: Location, call: HookCall) -> bytes:
    """It matches by words: a hook cannot wait for a model, or a whole project's index, to load."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # starting NumPy's threads nearly doubles its import
    with loading():
        from library_of_context.integrations.hosts import hooks
        from library_of_context.log import log_to_stderr
        from library_of_context.protocols.config import Config
        from library_of_context.protocols.link import Link

    log_to_stderr()
    with Link(Config(database, call.collection, embedder="none"), "command") as link:
        return hooks.output(call, link.call, recent_only=True)


def handle(database: Location, collection: str, host: str, project: Path, private: bool) -> None:
    """Read one event from standard input, and print the answer."""
    event, proxied = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1), _is_proxied(HOSTS[host], database)
    user_id = project_user(database, project)
    call = HookCall(host, collection, user_id, private, proxied, event).checked()
    output = forwarded(database, call)
    sys.stdout.buffer.write(_answered_here(database, call) if output is None else output)
    sys.stdout.flush()


def handle_line_from_setup(words: list[str]) -> bool:
    """False, with nothing done, unless the command line has the form that `setup` writes.

    Loading click and the commands' flags would take longer than all the rest of such a hook.
    """
    has_flag, variable = words[-1] == "--private", os.environ.get(PRIVATE_VARIABLE, "")
    words, at = words[:-1] if has_flag else words, words.index("hook")
    before, after = words[:at], words[at + 1 :]
    flags = dict(zip(before[::2], before[1::2], strict=False))
    match after:
        case [host]:
            project = "."
        case [host, "--project", project]:
            pass
        case _:
            return False
    has_known_flags = at % 2 == 0 and {"--db"} <= flags.keys() <= _GLOBAL_FLAGS
    if not (has_known_flags and host in HOSTS_WITH_HOOKS and variable in ("", "1")):
        return False
    collection = flags.get("--namespace", "default")
    handle(location(flags["--db"]), collection, host, Path(project), has_flag or bool(variable))
    return True
