"""A report as one HTML file that loads nothing, and runs no script but its own."""

import base64
import hashlib
from pathlib import Path
from string import Template

import msgspec

from library_of_context.inspection.report import Report


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def html(report: Report) -> str:
    style, script = _asset("page.css"), _asset("chart.js") + _asset("page.js")
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        style=style,
        script=script,
        data=msgspec.json.encode(report).decode().replace("<", "\\u003c"),
    )
