"""Replace credentials with a marker: those of a well-known shape, then those assigned to a name.

Time is linear: each pattern starts with a literal, and one that can fail after a long run either
bounds that run or cannot start again inside it. No match holds a quote or half an escape, so a
string that is itself JSON stays valid. The scanners made for repositories promise neither.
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
    r"GOCSPX-[\w-]{24,}",
    r"SG\.[\w-]{22}\.[\w-]{43,}",  # SendGrid
    r"hv[sb]\.[\w-]{24,}",  # Vault
    r"ATATT3[\w=-]{100,}",  # Atlassian
    r"dckr_pat_[\w-]{24,}",  # Docker
    r"do[opr]_v1_[0-9a-f]{64}",  # DigitalOcean
    r"shp(?:at|ss|ca|pa)_[0-9a-f]{32}",  # Shopify
    _word("dapi") + r"[0-9a-f]{32}",  # Databricks
    # Stripe's webhooks, Perplexity, Replicate, Linear, Supabase
    *(_word(kind) + r"[A-Za-z0-9]{32,}" for kind in ("whsec_", "pplx-", "r8_", "lin_api_", "sbp_")),
    r"(discord\.com/api/webhooks/\d{1,20}/)[\w-]{40,}",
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

# What a name ends in. A password may be any word. A key or a token looks random, and so is told
# from a parser's token or a dictionary's key.
_PASSWORD = r"pass(?:word|wd|phrase)|[_.-]pass|pwd|secret"
_KEY = (
    r"token|credentials?|(?-i:_KEY)"
    r"|(?:api|access|account|auth|client|encryption|licen[sc]e|master|private|secret|signing"
    r"|subscription)[_. -]?key"
)
_NAME = rf"(?:(?P<password>{_PASSWORD})|{_KEY})"
_NAME_AT_THE_END = re.compile(rf"{_NAME}\Z", re.IGNORECASE | re.ASCII)
_ASSIGNMENT = re.compile(
    rf"""(?P<name>{_NAME})(?P<closed>\\*+["']\]?)?(?P<sign>[ ]{{0,20}}(?::=|=>|=|:)[ ]{{0,20}})"""
    # After a quote that closes a JSON string comes a space or one of ,:]} and never a value.
    r"""(?:\\*+["'`](?P<quoted>[^\s"'`\\,:\]}][^"'`\\\n]*+)|(?P<bare>[^\s"'`\\]{1,256}+))""",
    re.IGNORECASE | re.ASCII,
)
_REST = re.compile(r"""[^\s"'`\\]+""")  # of a bare value that is longer than its pattern reads
_FLAG = re.compile(r"""(--(?:password|token|api-key) ['"]?)(?=[\w!@#.+/]{0,80}\d)[^\s"'`\\]{6,}""")
_NO_VALUE = re.compile(
    r"[<{(\[=]|\$[{(]|\$[a-z_:]+\d?$|%[(s]|%\w+%|[*.x]+$"  # a variable or a placeholder
    r"|[.~]{0,3}/(?![a-z0-9+/]{40,}=*$)|https?://"  # a place, though base64 may start with a slash
    r"|(?:true|false|none|null|undefined|required|optional|str|string|text|bytes|any)$",
    re.IGNORECASE,
)
_CALL = re.compile(r"[A-Za-z_][\w.]*[(\[<][\w.]*(?:[()\]>,]|$)")
_ATTRIBUTE = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]\w*)+$")
# In characters. A shorter value is more likely a word or a name in code than a secret.
_SHORTEST_PASSWORD, _SHORTEST_KEY, _SHORTEST_KEY_OF_LETTERS = 4, 10, 20


def _could_be_secret(value: str, *, is_password: bool) -> bool:
    if _NO_VALUE.match(value):
        return False
    if is_password:
        return len(value) >= _SHORTEST_PASSWORD
    if " " in value:
        return False
    if any(map(str.isdigit, value)):
        return len(value) >= _SHORTEST_KEY
    return len(value) >= _SHORTEST_KEY_OF_LETTERS and value.isalpha()


def _secret_in(found: re.Match[str]) -> str:
    """The start of an assignment's value that is a secret, or nothing if it is code or prose."""
    is_password = found["password"] is not None
    if value := found["quoted"]:
        return value if _could_be_secret(value, is_password=is_password) else ""
    if found["closed"]:
        return ""  # in JSON, a bare value is a number, an object or a constant
    # A line of an environment file or a shell: the value is all that follows.
    is_variable = found["sign"] == "=" and found["name"].isupper()
    value = found["bare"].rstrip(",;)") if is_variable else re.split("[,;&)]", found["bare"])[0]
    is_attribute = _ATTRIBUTE.match(value) and (not is_variable or _NAME_AT_THE_END.search(value))
    if is_attribute or _CALL.match(value) or not _could_be_secret(value, is_password=is_password):
        return ""
    if is_variable or not re.fullmatch(r"[A-Za-z_]+\W?", value):
        return value
    # A bare word is a secret in a settings file, where it ends the line. In code it is a name.
    after = found.string[found.start("bare") + len(value) :][:1]
    is_setting = after in ("", "\n", "\r", "\\", ";", "&") and value.isalpha()
    return value if is_setting and not _NAME_AT_THE_END.search(value) else ""


def _marked(found: re.Match[str]) -> str:
    return (found[found.lastindex] if found.lastindex else "") + MARKER


def _redacted_text(text: str) -> str:
    text = _FLAG.sub(_marked, _SECRET.sub(_marked, text))
    pieces, copied, position = [], 0, 0
    while found := _ASSIGNMENT.search(text, position):
        start = found.start("quoted" if found["quoted"] else "bare")
        if secret := _secret_in(found):
            pieces += [text[copied:start], MARKER]
            copied = start + len(secret)
            if secret == found["bare"] and (rest := _REST.match(text, copied)):
                copied = rest.end()
        position = max(start, copied)
    return "".join([*pieces, text[copied:]])


def _redacted_field(key: str, value: Any) -> Any:
    name = isinstance(value, str) and _NAME_AT_THE_END.search(key)
    if name and _could_be_secret(value, is_password=name["password"] is not None):
        return MARKER
    return redacted(value)


def redacted(value: Any) -> Any:
    """A copy of a JSON value, with no known credential in any of its strings."""
    if isinstance(value, str):
        return _redacted_text(value)
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if isinstance(value, dict):
        return {redacted(key): _redacted_field(key, item) for key, item in value.items()}
    return value
