"""One list of orders, in each form that tools give it."""

import csv
import io
import json
from typing import NamedTuple

from mcp.types import CallToolResult, TextContent


def orders(count):
    cities = "Genk", "Zürich", "St. John's"
    return [
        {
            "id": f"ORD-{n:05}",
            "note": "leave at the door, [back] " + "x" * (n % 7),
            "items": [{"sku": f"S{n % 50}", "count": 1}] * (1 + n % 2),
            "city": cities[n % 3],
            "status": "shipped",
            "tracking": f"TRK{n * 7919 % 1_000_003:07}",
        }
        for n in range(count)
    ]


def printed(text, **fields):
    """As `str` gives an MCP result."""
    return str(CallToolResult(content=[TextContent(type="text", text=text)], **fields))


def enveloped(text, *, failed=False):
    return json.dumps({"content": [{"type": "text", "text": text}], "isError": failed}, indent=2)


def delimited(rows, delimiter):
    writer = csv.DictWriter(out := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def aligned(rows):
    lines = [[name.upper() for name in rows[0]], *(map(str, row.values()) for row in rows)]
    return "".join("   ".join(cell.ljust(12) for cell in cells).strip() + "\n" for cells in lines)


class Order(NamedTuple):
    id: str
    note: str
    items: list
    city: str
    status: str
    tracking: str


FORMS = {
    "a list": json.dumps,
    "compact": lambda rows: json.dumps(rows, separators=(",", ":")),
    "indented": lambda rows: json.dumps({"page": 1, "data": {"orders": rows}}, indent=2),
    "by id": lambda rows: json.dumps({row["id"]: row for row in rows}, indent=1),
    "after a lead-in": lambda rows: f"Here they are: {json.dumps(rows)}\nTook 3 ms.",
    "JSON lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "one after another": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "in a string": lambda rows: json.dumps({"code": 200, "body": json.dumps(rows, indent=2)}),
    "encoded twice": lambda rows: json.dumps(json.dumps(rows)),
    "MCP": lambda rows: enveloped(json.dumps(rows, indent=2)),
    "MCP, printed": lambda rows: printed(enveloped(json.dumps({"orders": rows}, indent=2))),
    "Python": lambda rows: str({"orders": rows}),
    "Python's objects": lambda rows: str([Order(**row) for row in rows]),
    "CSV": lambda rows: delimited(rows, ","),
    "TSV": lambda rows: delimited(rows, "\t"),
    "Markdown": lambda rows: f"The orders:\n\n{markdown(rows)}",
    "columns": aligned,
}
TABLES = "CSV", "TSV", "Markdown", "columns"


def log(count, odd=None):
    """Like lines. `odd` gives other endings for some, by their numbers."""
    return "".join(
        f"2026-03-02 10:{n // 60 % 60:02}:{n % 60:02},{n % 997:03} web-{n % 4} "
        + (odd or {}).get(n, f"GET /items/{n * 31 % 9973} 200 {n % 89}ms")
        + "\n"
        for n in range(count)
    )
