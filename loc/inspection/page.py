"""A report as one HTML file that loads nothing, and runs no script but its own."""

import base64
import hashlib
from pathlib import Path
from string import Template

import msgspec

from library_of_context.inspection.finding import BUT, GAP, ONLY_NAMING, SENT_AS
from library_of_context.inspection.reading import GIST_CHARS
from library_of_context.inspection.report import CACHE_READ, CACHE_WRITE
from library_of_context.inspection.values import HELD, PARTS, STATES, Report

_SCRIPTS = (
    *("report.js", "find.js", "chart.js", "nodes.js"),
    *("answer.js", "bill.js", "views.js", "page.js"),
)


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def allowed(text: str) -> str:
    """How a content security policy names this inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def html(report: Report) -> str:
    style, script = asset("base.css") + asset("page.css"), "\n".join(map(asset, _SCRIPTS))
    data = {
        "report": report,
        "HELD": HELD,
        "STATES": STATES,
        "PARTS": PARTS,
        "BUT": BUT,
        "GAP": GAP,
        "ONLY_NAMING": ONLY_NAMING,
        "SENT_AS": SENT_AS,
        "GIST_CHARS": GIST_CHARS,
    }
    return Template(asset("page.html")).substitute(
        policy=f"default-src 'none'; style-src {allowed(style)}; script-src {allowed(script)}",
        style=style,
        script=script,
        cache_read=CACHE_READ,
        cache_write=CACHE_WRITE,
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
