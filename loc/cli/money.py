"""Money in the commands: `--keep-warm`, the last line of `run`, and the columns of `threads`."""

from collections.abc import Iterable
from contextlib import closing

import click

from library_of_context.billing.charges import Totals, summed, totals_of
from library_of_context.billing.wording import dollars, statement
from library_of_context.model.values import ThreadKey
from library_of_context.protocols.config import Config
from library_of_context.store.opening import open_store

_MOST_WARM_MINUTES = 24 * 60  # refreshes cost more than they save long before this
_WIDTH = 9  # of a column, as for $1,234.56
_NAMES = ("paid", "without", "with")  # us
HEADINGS = "  ".join(name.title().rjust(_WIDTH) for name in _NAMES[:2])

keep_warm_flag = click.option(
    "--keep-warm",
    "keep_warm_minutes",
    type=click.IntRange(0, _MOST_WARM_MINUTES),
    default=0,
    metavar="MINUTES",
    help="Pay to keep Anthropic's cache for so long in a pause, while that is the cheaper way.",
)


def check_flags(shadow: bool, keep_warm_minutes: int, provider: str | None) -> None:
    if keep_warm_minutes and shadow:
        raise click.UsageError("--shadow changes nothing, so it cannot go with --keep-warm.")
    if keep_warm_minutes and provider in ("openai", "gemini"):
        raise click.UsageError(
            "--keep-warm is for Anthropic's cache, which this host does not use."
        )


def bill_since(started: float, sessions: Iterable[str], config: Config) -> list[str]:
    """The project's line, if it has had other runs, and then this run's."""
    with closing(open_store(config.database, read_only=True)) as store:
        project = summed(store.totals(config.namespace).values())
        stored = (store.charges(ThreadKey(config.namespace, session)) for session in sessions)
        charges = [charge for some in stored for _, charge in some if charge.at >= started]
    if not charges:
        return ["The provider reported no usage, so the cost of this run is not known."]
    run = summed(map(totals_of, charges))
    lines = [f"This project: {statement(project)}"] if project.requests > run.requests else []
    line = f"This run: {statement(run)}"
    if refreshes := [totals_of(charge) for charge in charges if charge.purpose == "refresh"]:
        line += f" Keeping the cache warm was {dollars(summed(refreshes).paid)} of that."
    return [*lines, line]


def fields(totals: Totals | None) -> dict[str, float | None]:
    """In US dollars. They are None for a thread with no priced request."""
    if totals is None or totals.requests == totals.unpriced:
        return dict.fromkeys(_NAMES)
    return dict(zip(_NAMES, (totals.paid, totals.without, totals.with_us), strict=True))


def cells(totals: Totals | None) -> str:
    amounts = [*fields(totals).values()][:2]
    return "  ".join(("-" if one is None else dollars(one)).rjust(_WIDTH) for one in amounts)


def in_all(each: Iterable[Totals]) -> str:
    return f"In all: {statement(summed(each))}"
