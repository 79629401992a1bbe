"""Replace well-known credential shapes with a marker.

Time is linear: each pattern starts with a literal, and one that can fail after a long run either
bounds that run or cannot start again inside it. No match holds a quote or half an escape, so a
string that is itself JSON stays valid.
"""

import re
from typing import Any

MARKER = "[redacted]"


def _word(prefix: str) -> str:
    """A literal at the start of a word. In JSON text, a word may follow an escaped newline."""
    return rf"{prefix}(?:(?<![\w\\-]{prefix})|(?<=\\[nrt]{prefix}))"


_QUOTING = r"""[\\"' ]{0,8}"""
_SHAPES = (  # a group holds the label, which is kept
    r"gh[pousr]_[A-Za-z0-9]{36,}",  # GitHub
    r"github_pat_\w{40,}",
    r"glpat-[\w-]{20,}",  # GitLab
    _word("sk-") + r"(?=[\w-]{0,80}[0-9A-Z])[\w-]{20,}",  # OpenAI, Anthropic and their like
    r"gsk_[A-Za-z0-9]{40,}",  # Groq
    _word("xai-") + r"[A-Za-z0-9]{40,}",
    _word("hf_") + r"[A-Za-z0-9]{30,}",  # Hugging Face
    _word("npm_") + r"[A-Za-z0-9]{36,}",
    r"pypi-AgE[\w-]{50,}",
    *(_word(f"{kind}_") + r"(?:live|test)_[A-Za-z0-9]{16,}" for kind in ("sk", "rk")),  # Stripe
    r"xox[abeprs]-[0-9][A-Za-z0-9-]{10,}",  # Slack
    r"(hooks\.slack\.com/services/)[A-Za-z0-9/]{20,}",
    _word("AIza") + r"[\w-]{35,}",  # Google
    r"ya29\.[\w-]{30,}",
    *(_word(kind) + r"[A-Z0-9]{16}\b" for kind in ("AKIA", "ASIA")),  # AWS
    *(
        rf"({label}{_QUOTING}[=:]{_QUOTING})[A-Za-z0-9/+]{{40,}}"
        for label in ("secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey")
    ),
    _word("eyJ") + r"[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*",  # a JSON web token
    r"(Bearer )(?=[\w.~+/-]{0,80}[0-9])[\w.~+/-]{20,}=*",
    r"(Authorization: Basic )[A-Za-z0-9+/]{12,}=*",
    r"""(://[^\s:/@"'\\]{0,200}:)[^\s/@"'\\${<]{3,200}(?=@)""",  # a password in a URL
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r'(?:(?:[^"-]++|-(?!----))*+-----END [A-Z ]{1,40}-----'
    r"|(?:(?:\s|\\++[nrt])++[A-Za-z0-9+/=]{16,}+)++)",  # or as much of the key as is there
)
_SECRET = re.compile("|".join(_SHAPES), re.ASCII)


def _marked(found: re.Match[str]) -> str:
    return (found[found.lastindex] if found.lastindex else "") + MARKER


def redacted(value: Any) -> Any:
    """A copy of a JSON value, with no known credential in any of its strings."""
    if isinstance(value, str):
        return _SECRET.sub(_marked, value)
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if isinstance(value, dict):
        return {redacted(key): redacted(item) for key, item in value.items()}
    return value
