"""Take a tool's own words out of the escapes and envelopes that it was sent in.

An MCP result often reaches the model as JSON or in Python's printed form, with its text escaped
once for each layer. Hosts also cut results short, so any layer may lack its end.
"""

import ast
import json
import re

# A string as JSON or Python writes it, or as much of one as the text has.
STRING = r"""(?:"(?:[^"\\]++|\\.?)*+(?:"|\Z)|'(?:[^'\\]++|\\.?)*+(?:'|\Z))"""
FAILED = "isError: true"  # the first line of a result whose envelope says so

_KEY = r"""["']?{}["']?\s*+[:=]\s*+"""
_FLAG = _KEY.format("is_?[eE]rror")
_ERROR_FIELD = rf"{_FLAG}[Tt]rue"
_EMPTY_FIELD = (
    rf"""(?:{_KEY.format("[a-zA-Z_]{1,40}+")}(?:None|null|\{{\}})|{_FLAG}[Ff]alse"""
    rf"""|{_KEY.format("result_?[tT]ype")}["']complete["'])"""
)
_BLOCK = (
    rf"""(?:TextContent\(|\{{)\s*+{_KEY.format("type")}["']text["'],\s*+{_KEY.format("text")}"""
)
_ENVELOPE = re.compile(
    rf"\s*+(?:CallToolResult\(|\{{(?!\s*+.type))?\s*+(?:(?:{_EMPTY_FIELD}|{_ERROR_FIELD}),?\s*+)*+"
    rf"(?:{_KEY.format('content')})?\[?\s*+(?={_BLOCK})"
)
_TEXT_BLOCK = re.compile(
    rf"[\s,]*+{_BLOCK}({STRING})(?:,\s*+{_EMPTY_FIELD})*+\s*+[)}}]?", re.DOTALL
)
_SAYS_NOTHING = re.compile(rf"(?<!\w)(?:{_EMPTY_FIELD}|{_ERROR_FIELD})")
_SAYS_FAILED = re.compile(rf"(?<![\w\\]){_ERROR_FIELD}")
_COPY = re.compile(_KEY.format("structured_?[cC]ontent"))
_ONE_STRING = re.compile(rf'\s*+(?=")({STRING})\s*+', re.DOTALL)
_WHOLE_ESCAPES = re.compile(
    r"""(?:[^\\]++|\\(?:[\\"'/bfnrt]|x[0-9a-f]{2}|u[0-9a-fA-F]{4}|U[0-9a-f]{8}))*+"""
)
_LONGEST_ESCAPE = 10  # characters
_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{4}|[nrt])")
_WORD = re.compile(r"\w+")
_MOST_LAYERS = 4  # a server behind a proxy behind a client has two


def unquoted(string: str) -> str:
    """The text of a `STRING`. One with escapes of neither language keeps them."""
    quote, body = string[0], string[1:]
    before = body.removesuffix(quote)
    if before != body and (len(before) - len(before.rstrip("\\"))) % 2 == 0:
        body = before
    whole = found.end() if (found := _WHOLE_ESCAPES.match(body)) else 0
    if "\\" not in body or len(body) - whole >= _LONGEST_ESCAPE:
        return body
    string = f"{quote}{body[:whole]}{quote}"  # less an escape that was cut in half
    try:
        text: str = json.loads(string, strict=False)
    except ValueError:
        try:
            text = body if "\\/" in body.replace("\\\\", "") else ast.literal_eval(string)
        except (ValueError, SyntaxError):
            return body
    return text if text.isascii() else text.encode(errors="replace").decode()


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_ESCAPE.sub(" ", text)))


def _opened(text: str) -> tuple[str, list[str], str] | None:
    """What stands before the texts of an MCP result, those texts, and what follows them."""
    if not (envelope := _ENVELOPE.match(text)):
        return None
    texts, end = [], envelope.end()
    while block := _TEXT_BLOCK.match(text, end):
        texts.append(block[1])
        end = block.end()
    return (envelope[0], [*map(unquoted, texts)], text[end:]) if texts else None


def _unwrapped(text: str, layers: int) -> tuple[str, bool]:
    if layers and (string := _ONE_STRING.fullmatch(text)) and "\\" in text:
        return _unwrapped(unquoted(string[1]), layers - 1)
    if not (layers and (opened := _opened(text))):
        return text, False
    before, texts, rest = opened
    inner = [_unwrapped(one, layers - 1) for one in texts]
    said = "\n".join(one for one, _ in inner)
    failed = bool(_SAYS_FAILED.search(before + rest)) or any(failed for _, failed in inner)
    # A server repeats its text as structured content, under the key "result" if need be.
    news = _words(_COPY.sub("", _SAYS_NOTHING.sub("", rest)))
    if news and news - {"result"} - _words(said):
        said += "\n" + rest.lstrip("], \n")
    return said, failed


def is_wrapped(text: str) -> bool:
    return bool(_ENVELOPE.match(text) or ("\\" in text and _ONE_STRING.fullmatch(text)))


def unwrapped(text: str) -> str:
    """What a result says. Of an envelope, only empty fields and repeats are dropped."""
    said, failed = _unwrapped(text, _MOST_LAYERS)
    return f"{FAILED}\n{said}" if failed else said
