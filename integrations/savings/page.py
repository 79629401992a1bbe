"""An estimate as one HTML file. It has no script, loads nothing and holds no text of a session."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate
from pathlib import Path
from string import Template

from library_of_context.billing.wording import dollars
from library_of_context.inspection.page import allowed, asset
from library_of_context.inspection.spending import column, digits_for
from library_of_context.integrations.savings import summary
from library_of_context.integrations.savings.estimate import Savings, Session
from library_of_context.integrations.savings.pricing import Bill

_LISTED = 30  # sessions; the cheaper ones share a row
_ID_CHARS = 13  # of a session's id. Codex's begin with their time, so fewer would be alike.


def _own(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _each(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text.replace('`', ''))}</{tag}>" for text in texts)


def _bar(bill: Bill, most: float) -> str:
    """Its parts from left to right, on a scale that ends at `most`."""
    parts = (
        f'<rect class="area {name}" x="{(end - amount) / most:.3%}" width="{amount / most:.3%}" '
        f'height="100%"><title>{summary.LABELS[name]}: {dollars(amount)}</title></rect>'
        for name, amount, end in zip(Bill._fields, bill, accumulate(bill), strict=True)
        if amount > 0
    )
    return f'<svg role="img" aria-label="{dollars(bill.total)}">{"".join(parts)}</svg>'


def _chart(savings: Savings) -> Iterator[str]:
    most = max(bill.total for bill in savings.bills)
    for way, bill in zip(summary.WAYS, savings.bills, strict=True):
        yield f"<p>{way} <b>{dollars(bill.total)}</b></p>{_bar(bill, most)}"


def _row(heading: str, cells: Sequence[str], name: str = "") -> str:
    return f'<tr class="{name}"><th scope="row">{heading}</th>{_each("td", cells)}</tr>'


def _table(title: str, rows: Sequence[str]) -> str:
    """The last row has the totals."""
    head = f"<thead><tr>{_each('th', [title, *summary.WAYS])}</tr></thead>"
    return f"{head}<tbody>{''.join(rows[:-1])}</tbody><tfoot>{rows[-1]}</tfoot>"


def _spending(savings: Savings) -> str:
    rows = summary.rows(savings.bills)
    return _table("For", [_row(summary.LABELS.get(n, "Total"), cells, n) for n, *cells in rows])


def _heading(session: Session, most: float) -> str:
    about = f"{session.host} {session.id[:_ID_CHARS]}, requests: {session.requests:,}"
    bars = _bar(session.bills.without, most) + _bar(session.bills.with_us, most)
    return f'{summary.day(session.began)} <span class="quiet">{escape(about)}</span>{bars}'


def _sessions(savings: Savings) -> str:
    listed, rest = savings.sessions[:_LISTED], savings.sessions[_LISTED:]
    most = max(bill.total for session in listed for bill in session.bills[:2])
    headings = [_heading(session, most) for session in listed]
    groups = [[session] for session in listed]
    if rest:
        headings, groups = [*headings, f"{len(rest):,} more"], [*groups, rest]
    digits = digits_for(savings.bills.without.total)
    columns = (
        column([sum(session.bills[way].total for session in group) for group in groups], digits)
        for way in range(len(summary.WAYS))
    )
    rows = zip([*headings, "Total"], *columns, strict=True)
    return _table("Session", [_row(heading, cells) for heading, *cells in rows])


def html(savings: Savings) -> str:
    style = asset("base.css") + _own("page.css")
    return Template(_own("page.html")).substitute(
        policy=f"default-src 'none'; style-src {allowed(style)}",
        style=style,
        scope=_each("p", [summary.scope(savings), *summary.left_out(savings)]),
        verdict=_each("p", summary.verdict(savings)),
        chart="".join(_chart(savings)),
        spending=_spending(savings),
        sessions=_sessions(savings),
        assumptions=_each("li", summary.assumptions(savings)),
    )
