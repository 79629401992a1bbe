"""Time every call at both sizes, turn about."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from bench.features.calls import FEATURES, INTERFACES, Feature, Fields
from bench.features.site import EVENTS_A_CHAT, Site
from bench.filling import settle
from bench.places import DATABASE, scratch
from bench.report import Row, Table
from bench.servers import Postgres
from bench.talk import Talk
from bench.turns import timed

_LARGER = 10
_LONG_SECONDS = 1  # a call that takes this long is timed once, as noise matters less to it


def _cell(
    feature: Feature, call: Callable[[Site, Fields], object], sites: list[Site], runs: int
) -> str:
    def once(site: Site) -> float:
        if not feature.grows:
            settle(site.library)
        return timed(partial(call, site, feature.fields(site)))

    def both() -> list[float]:
        return [once(site) for site in sites]

    both()  # to start servers and wake threads
    rounds = [both()]
    rounds += (both() for _ in range(runs - 1 if max(rounds[0]) < _LONG_SECONDS else 0))
    usual, larger = map(median, zip(*rounds, strict=True))
    return f"{1000 * usual:,.{1 if usual < 0.01 else 0}f} (x{larger / usual:.1f})"


def features(talk: Talk, cache: Path, store: str, events: int, runs: int, only: str) -> Table:
    rows: list[Row] = []
    with ExitStack() as stack:
        server, sites = stack.enter_context(Postgres()) if store == "postgres" else None, []
        for size in events, _LARGER * events:
            folder = stack.enter_context(scratch())
            database = server.new_database() if server else str(folder / DATABASE)
            sites.append(stack.enter_context(Site(database, folder, talk, cache, size)))
        for feature in (each for each in FEATURES if only in each.name):
            cells = {name: _cell(feature, call, sites, runs) for name, call in feature.calls()}
            name = feature.name + " *" * feature.grows
            rows.append({"Feature": name, **dict.fromkeys(INTERFACES), **cells})
    notes = [
        f"A cell has the milliseconds at the usual size, and their ratio at {_LARGER} times that. "
        f"The usual size is a thread of {events:,} events, a user with as many in chats of "
        f"{EVENTS_A_CHAT}, and a book for each chat. A star marks a job that grows with the size.",
        f"Each figure is the median of {runs} calls. A command's includes its process's start.",
        talk.note,
    ]
    return Table(f"features-{store}", f"Every feature on {store}", rows, notes)
