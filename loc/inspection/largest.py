"""What took the most tokens, over all of a thread's requests."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from library_of_context.inspection.values import PARTS, Largest, Report, Sent, ShownMessage
from library_of_context.model.thread_state import spread

_EVENTS = 10  # are named; the others share a row


def _chars(report: Report, message: ShownMessage) -> int:
    own = (block for block in message.blocks if block.kind in ("own", "shortened"))
    return sum(len(report.texts[block.text]) for block in own)


def _tokens(report: Report, message: ShownMessage, index: int) -> float:
    """Of one that was shortened, its share by characters."""
    source = report.sources[index]
    whole = sum(len(report.texts[block.text]) for block in source.blocks)
    return source.tokens * (min(1, _chars(report, message) / whole) if whole else 1)


def _events(report: Report) -> list[Largest]:
    lengths: list[list[int]] = [[] for _ in report.transcripts]
    for request in report.requests:
        lengths[request.transcript].append(request.length)
    sendings = Counter[int]()  # of each message
    for runs, some in zip(report.transcripts, map(sorted, lengths), strict=True):
        for place, message in enumerate(spread(runs)):
            sendings[message] += len(some) - bisect_right(some, place)
    requests, tokens = Counter[int](), dict[int, float]()
    for index, times in sendings.items():
        if (source := (shown := report.messages[index]).source) is not None:
            requests[source] += times
            tokens[source] = tokens.get(source, 0) + times * _tokens(report, shown, source)
    # Each event was counted alone, and together they may come to more than the requests did.
    sent = sum(request.tokens["recent"] for request in report.requests)
    scale = min(1, sent / (sum(tokens.values()) or 1))
    most = sorted(tokens, key=tokens.__getitem__, reverse=True)[:_EVENTS]
    return [Largest(report.sources[i].name, requests[i], int(scale * tokens[i]), i) for i in most]


def _part(requests: Sequence[Sent], part: str) -> Largest:
    sizes = [request.tokens[part] for request in requests]
    return Largest(PARTS[part], sum(map(bool, sizes)), sum(sizes))


def largest(report: Report) -> list[Largest]:
    """The largest first, and then what is no one item. They add up to all the requests' tokens."""
    parts = {part: _part(report.requests, part) for part in PARTS}
    events, messages, margin = _events(report), parts.pop("recent"), parts.pop("margin")
    rest = messages.tokens - sum(event.tokens for event in events)
    rows = sorted([*parts.values(), *events], key=lambda row: -row.tokens)
    rows += [Largest("All other messages", messages.requests, rest), margin]
    return [row for row in rows if row.tokens]
