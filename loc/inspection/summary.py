"""A report, or what was found in it, in a few lines for the terminal."""

import re
from collections.abc import Callable, Iterable, Iterator

from library_of_context.inspection.finding import Finding
from library_of_context.inspection.report import CACHE_READ, CACHE_WRITE
from library_of_context.inspection.values import Report, Source
from library_of_context.model.thread_state import ranges

_LATEST = 10  # requests that are listed, so that the summary fits on one screen
_AROUND = 60  # characters on each side of a match
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")  # stored text must not steer the terminal
_LARGEST = 5  # items that are listed
_COLUMNS = {
    "tools": "Tools",
    "system": "System",
    "protected": "Protected",
    "index_card": "Card",
    "recent": "Messages",
    "recalled": "Recalled",
    "margin": "Margin",
}


def _one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def _costs(report: Report) -> Iterator[str]:
    if money := report.money:
        yield f"This thread: {money.thread}"
        yield f"The project: {money.project}"
    if money and money.rows:
        yield "\nWhere the money went:"
        yield from (f"{shown:>11}  {name}" for name, _, shown in money.rows)
        return
    cost = sum(request.cost for request in report.requests)
    whole_cost = sum(request.whole_cost for request in report.requests)
    yield f"Estimated input cost: {cost / whole_cost:.0%} of the whole history's, with a cache"
    yield f"that prices a repeated beginning at {CACHE_READ} and the rest at {CACHE_WRITE}."


def _largest(report: Report) -> Iterator[str]:
    yield "Where the tokens went:"
    for name, _, tokens, index in report.largest[:_LARGEST]:
        answers = "" if index is None else report.sources[index].answers
        yield f"{tokens:>11,}  {name}" + _one_line(f", the result of {answers}") * bool(answers)
    if rest := report.largest[_LARGEST:]:
        yield f"{sum(row.tokens for row in rest):>11,}  The rest"


def _cells(figures: Iterable[str]) -> str:
    return "".join(f"{figure:>10}" for figure in figures)


def _latest(report: Report) -> Iterator[str]:
    """A part that none of them has gets no column."""
    latest = report.requests[-_LATEST:]
    parts = [part for part in _COLUMNS if any(request.tokens[part] for request in latest)]
    is_priced = any(request.billed.dollars for request in latest)
    yield _cells(
        ["Request", *map(_COLUMNS.__getitem__, parts), "Sent", "History", *["Cost"] * is_priced]
    )
    for request in latest:
        sizes = *map(request.tokens.get, parts), sum(request.tokens.values()), request.history
        cost = f"${sum(dollars):.4f}" if (dollars := request.billed.dollars) else "-"
        note = f"  cut: {request.cut}" if request.cut else ""
        if (miss := request.billed.miss) and not (request.cut and request.cut in miss):
            note += f"  what broke the cache: {miss}"
        yield _cells([*(f"{n:,}" for n in (request.number, *sizes)), *[cost] * is_priced]) + note


def text(report: Report) -> str:
    requests = report.requests
    head = f"Thread {report.session}: {report.events:,} events, {len(requests):,} requests"
    more = "Add `--find TEXT` to trace a phrase, or `--output FILE` for a page with everything."
    if not requests:
        return f"{head}. No prompt has been built from it yet.\n{more}"
    sent = sum(sum(request.tokens.values()) for request in requests)
    whole = sum(request.history for request in requests)
    cuts, budget = sum(bool(request.cut) for request in requests), requests[-1].budget
    opening = [
        f"{head}, {cuts:,} cuts, a budget of {budget:,}.",
        f"Tokens sent: {sent:,}, or {sent / whole:.0%} of the whole history each time ({whole:,}).",
    ]
    if shadowed := sum(request.shadow for request in requests):
        opening.append(
            f"{shadowed:,} were only measured: their tokens are what we would have sent."
        )
    paragraphs = [*opening, *_costs(report)], _largest(report), _latest(report), [more]
    return "\n\n".join(map("\n".join, paragraphs))


def _span(first: int, last: int) -> str:
    return f"{first}–{last}" if last > first else f"{first}"


def _answer(report: Report, finding: Finding) -> Iterator[str]:
    numbers, runs = [request.number for request in report.requests], list(finding.runs())
    if not numbers:
        yield "No prompt has been built from this thread yet."
        return
    unknown = ranges(numbers[request] for request in finding.unknown())
    verb = "are known to have held" if unknown else "held"
    yield f"{sum(map(bool, finding.held)):,} of {len(numbers):,} requests {verb} it."
    if unknown:
        listed = ", ".join(_span(first, last) for first, last in unknown)
        yield f"These may have, in text that can no longer be shown: {listed}."
    if (lost := next((run.first for run in runs if not run.held), None)) is not None:
        yield f"The first that did not is request {numbers[lost]}. {finding.why_not(lost)}"
    last = len(numbers) - 1
    if finding.held[last]:
        yield f"The last request, {numbers[last]}, held it {finding.held[last]}."
    elif runs or finding.sources:
        yield f"The last request, {numbers[last]}, did not hold it. {finding.why_not(last)}"
    yield from [""] * bool(runs)
    for first, last, held in runs:
        name = _span(numbers[first], numbers[last])
        yield f"{name}: held {held}." if held else f"{name}: not held. {finding.why_not(first)}"
        for request in () if held else range(first + 1, last + 1):
            if missed := finding.near_miss(request):
                yield f"  {numbers[request]}: a near miss. {missed}"


def _limits(report: Report) -> Iterator[str]:
    if erased := [source for source in report.sources if source.erased]:
        yield f"Erased, and so not searched: {', '.join(source.name for source in erased)}."
    if approximate := sum(request.approximate for request in report.requests):
        yield f"{approximate:,} of the requests are approximate: an earlier release built them."


def _snippet(
    report: Report, source: Source, pattern: re.Pattern[str], highlight: Callable[[str], str]
) -> str:
    """The text around the phrase. Of a source that was found by its id, its beginning."""
    texts = [report.texts[block.text] for block in source.blocks]
    if not (match := next(filter(None, map(pattern.search, texts)), None)):
        return _one_line(" ".join(texts).strip()[: 2 * _AROUND])
    before = match.string[max(0, match.start() - _AROUND) : match.start()]
    after = match.string[match.end() : match.end() + _AROUND]
    return _one_line(before) + highlight(_one_line(match[0])) + _one_line(after)


def found(report: Report, phrase: str, highlight: Callable[[str], str]) -> str:
    finding = Finding(report, phrase)
    lines = list(map(_one_line, [*_answer(report, finding), *_limits(report)]))
    if not finding.sources:
        lines.append("It is not in this thread, in its books or in its user's other chats.")
    for source in (report.sources[index] for index in finding.sources):
        lines += ["", _one_line(f"{source.name} · {source.about}")]
        lines.append(f"  {_snippet(report, source, finding.pattern, highlight)}")
    return "\n".join(lines)
