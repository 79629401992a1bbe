"""An estimate in words and figures, for the terminal and for JSON. The page uses the same words."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime

from library_of_context.billing.wording import dollars
from library_of_context.inspection.spending import column, digits_for
from library_of_context.integrations.savings.estimate import Savings
from library_of_context.integrations.savings.pricing import (
    RECALLED_TOKENS,
    REREAD_TOKENS,
    Bill,
    Bills,
)
from library_of_context.model.plain import Json

# By the fields of a `Bill`.
LABELS = {
    "fixed": "System text and tools, from the cache",
    "history": "History, from the cache",
    "new": "New input",
    "paused": "Paid again after a pause",
    "missed": "Paid again after a cut or a cache miss",
    "output": "Output",
    "rereads": "Reading a paged-out file again",
    "refreshes": "Keeping the cache warm",
}
WAYS = ("As they were", "With us", "Kept warm")
_JSON_NAMES = ("without", "with", "with_keep_warm")
_LEAST_SAVING = 0.02  # of the bill; the estimate is no more exact than this
_WIDTH, _CELL = 80, 13  # characters of a line, and of a column
_JSON_DIGITS = 6


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def day(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC).astimezone():%Y-%m-%d}"


def scope(savings: Savings) -> str:
    sessions = savings.sessions
    hosts = " and ".join(sorted({session.host for session in sessions}))
    first, last = day(min(s.began for s in sessions)), day(max(s.ended for s in sessions))
    when = f"on {first}" if first == last else f"from {first} to {last}"
    counts = _counted(len(sessions), "session"), _counted(savings.requests, "request")
    return f"{counts[0]} of {hosts}, with {counts[1]}, {when}."


def _saving(before: float, after: float) -> str:
    """The difference of the two sums as they are shown."""
    digits = digits_for(before)
    saved = round(before, digits) - round(after, digits)
    return f"${saved:,.{digits}f} less ({1 - after / before:.0%})"


def verdict(savings: Savings) -> list[str]:
    """What they cost, what we would have saved, and what `--keep-warm` would have added."""
    without, with_us, kept_warm = (bill.total for bill in savings.bills)
    least = _LEAST_SAVING * without
    would = f"they would have cost about {dollars(with_us)}"
    if without - with_us > least:
        ours = f"With Library of Context {would}: {_saving(without, with_us)}."
    else:
        ours = f"Library of Context would have saved nothing here: {would}."
    warm = f"--keep-warm {savings.options.keep_warm_minutes}"
    if min(with_us, without) - kept_warm > least:
        warm = f"With {warm} as well, about {dollars(kept_warm)}: {_saving(without, kept_warm)}."
    else:
        warm += f" would have saved nothing more: about {dollars(kept_warm)}."
    return [f"They cost {dollars(without)} at list prices.", ours, warm]


def rows(bills: Bills) -> list[tuple[str, ...]]:
    """A field of a `Bill` and its dollars in each way, and last the totals. They add up."""
    used = [name for name in Bill._fields if any(getattr(bill, name) for bill in bills)]
    digits = digits_for(bills.without.total)
    columns = (column([getattr(bill, name) for name in used], digits) for bill in bills)
    return list(zip([*used, "total"], *columns, strict=True))


def assumptions(savings: Savings) -> list[str]:
    budget, minutes = savings.options
    limit = f"a budget of {budget:,} tokens" if budget else "its defaults"
    return [
        "Prices are the API's list prices. On a subscription you pay otherwise, and the figures "
        "show only how much you use.",
        "The first column is the usage that the provider reported. It lacks requests that the host "
        "does not record, such as for titles and summaries.",
        f"The others are estimates for `run` with {limit}. The model is taken to act just as it "
        "did, and the host to compact where it did.",
        "They are charged for what we add: our tools, a brief on earlier sessions, "
        f"{RECALLED_TOKENS} tokens of recalled text a turn, and a request to read "
        f"{REREAD_TOKENS:,} tokens before each edit of text that we paged out.",
        f"Kept warm is `--keep-warm {minutes}`, with each session left open after its last "
        "request. It works only with Claude, and not with the manual thinking of models before "
        "4.6.",
    ]


def left_out(savings: Savings) -> list[str]:
    lines = [
        f"Left out: {_counted(count, 'request')} to {model}, whose prices are not known."
        for model, count in savings.unpriced.most_common()
    ]
    if savings.skipped:
        lines.append(f"Left out: {_counted(len(savings.skipped), 'file')} that could not be read.")
    return lines


def _table(bills: Bills) -> Iterator[str]:
    for name, *cells in [("", *WAYS), *rows(bills)]:
        label = {"": "Where it went", "total": "Total", **LABELS}[name]
        yield label.ljust(_WIDTH - len(cells) * _CELL) + "".join(c.rjust(_CELL) for c in cells)


def text(savings: Savings) -> str:
    assumed = (
        textwrap.fill(one, _WIDTH, initial_indent="- ", subsequent_indent="  ")
        for one in assumptions(savings)
    )
    paragraphs = (
        [scope(savings), *left_out(savings)],
        verdict(savings),
        [*_table(savings.bills)],
        ["What this assumes:", *assumed],
    )
    return "\n\n".join(map("\n".join, paragraphs))


def _totals(bills: Bills) -> Json:
    totals = (round(bill.total, _JSON_DIGITS) for bill in bills)
    return dict(zip(_JSON_NAMES, totals, strict=True))


def as_json(savings: Savings) -> Json:
    bills = savings.bills
    spending = ({k: round(v, _JSON_DIGITS) for k, v in bill._asdict().items()} for bill in bills)
    return {
        "sessions": len(savings.sessions),
        "requests": savings.requests,
        **_totals(bills),
        **savings.options._asdict(),
        "spending": dict(zip(_JSON_NAMES, spending, strict=True)),
        "by_session": [
            {"session_id": one.id, "host": one.host, "began": one.began, "requests": one.requests}
            | _totals(one.bills)
            for one in savings.sessions
        ],
        "unpriced_requests": dict(savings.unpriced),
        "skipped_files": len(savings.skipped),
        "assumptions": assumptions(savings),
    }
