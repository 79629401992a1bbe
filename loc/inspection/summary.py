"""A report, or what was found in it, in a few lines for the terminal."""

import re
from collections.abc import Callable, Iterator

from library_of_context.inspection.finding import Finding
from library_of_context.inspection.report import CACHE_READ, CACHE_WRITE
from library_of_context.inspection.values import Report, Source
from library_of_context.model.thread_state import ranges

_LATEST = 10  # requests that are listed, so that the summary fits on one screen
_AROUND = 60  # characters on each side of a match
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")  # stored text must not steer the terminal
_COLUMNS = {
    "protected": "Protected",
    "index_card": "Card",
    "recalled": "Recalled",
    "recent": "Recent",
}


def text(report: Report) -> str:
    requests = report.requests
    head = f"Thread {report.session}: {report.events:,} events, {len(requests):,} requests"
    more = "Add `--find TEXT` to trace a phrase, or `--output FILE` for a page with everything."
    if not requests:
        return f"{head}. No prompt has been built from it yet.\n{more}"
    sent = sum(sum(request.tokens.values()) for request in requests)
    whole = sum(request.history for request in requests)
    cost = sum(request.cost for request in requests)
    whole_cost = sum(request.whole_cost for request in requests)
    titles = ("Request", "Sent", "Budget", *_COLUMNS.values(), "History")
    lines = [
        f"{head}, {sum(bool(request.cut) for request in requests):,} cuts.",
        f"Tokens sent: {sent:,}, or {sent / whole:.0%} of the whole history each time ({whole:,}).",
        f"Estimated input cost: {cost / whole_cost:.0%} of the whole history's, with a cache",
        f"that prices a repeated beginning at {CACHE_READ} and the rest at {CACHE_WRITE}.",
        "",
        "".join(f"{title:>10}" for title in titles),
    ]
    for request in requests[-_LATEST:]:
        figures = (
            request.number,
            sum(request.tokens.values()),
            request.budget,
            *map(request.tokens.get, _COLUMNS),
            request.history,
        )
        note = f"  cut: {request.cut}" if request.cut else ""
        lines.append("".join(f"{figure:>10,}" for figure in figures) + note)
    return "\n".join([*lines, "", more])


def _one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text)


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
        yield f"{approximate:,} of the requests are approximate: release 1.0.0 built them."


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
