"""A report in a few lines, for the terminal."""

from library_of_context.inspection.report import Report

_LATEST = 10
_COLUMNS = {
    "protected": "Protected",
    "index_card": "Card",
    "recalled": "Recalled",
    "recent": "Recent",
}


def text(report: Report) -> str:
    requests = report["requests"]
    head = (
        f"Thread {report['session']}: {len(report['events']):,} events, {len(requests):,} requests"
    )
    if not requests:
        return f"{head}. No prompt has been built from it yet."
    sent = sum(sum(request["tokens"].values()) for request in requests)
    whole, cost, whole_cost = (
        sum(r[name] for r in requests) for name in ("history", "cost", "wholeCost")
    )
    titles = ("Request", "Sent", "Budget", *_COLUMNS.values(), "History")
    lines = [
        f"{head}, {sum(bool(request['cut']) for request in requests):,} cuts.",
        f"Tokens sent: {sent:,}, or {sent / whole:.0%} of the whole history each time ({whole:,}).",
        f"Estimated cost with a prompt cache: {cost / whole_cost:.0%} of the whole history's.",
        "",
        "".join(f"{title:>10}" for title in titles),
    ]
    for request in requests[-_LATEST:]:
        tokens = request["tokens"]
        figures = (
            request["number"],
            sum(tokens.values()),
            request["budget"],
            *map(tokens.get, _COLUMNS),
            request["history"],
        )
        note = f"  cut: {request['cut']}" if request["cut"] else ""
        lines.append("".join(f"{figure:>10,}" for figure in figures) + note)
    return "\n".join([*lines, "", "Add `--output FILE` for a page with every message and reason."])
