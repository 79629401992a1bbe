"""Turn what callers hand us into plain JSON values that we own."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Set
from datetime import date
from typing import Any, TypeVar

import msgspec

from library_of_context.model.errors import InputError

Json = dict[str, Any]
T = TypeVar("T")
_ESCAPES = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)
# In one JSON text. Parsed, a value takes about 70 bytes, though `{},` takes three to write.
MAX_JSON_VALUES = 1_000_000
_SCAN_BYTES = 2**18


def _dump(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(value, "model_dump"):  # the providers' SDK objects
        private = getattr(value, "__api_exclude__", None)
        return value.model_dump(
            mode="json", by_alias=True, exclude_none=True, exclude=private, warnings=False
        )
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Set):
        return sorted(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def encode(value: Any) -> bytes:
    """UTF-8 JSON. An unpaired surrogate becomes U+FFFD; all else is kept, NUL included."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_dump)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Pass only finite, shallow JSON values: {error}.") from None
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def plain(value: Any) -> Any:
    """A deep copy made of dicts, lists, strings and numbers."""
    return msgspec.json.decode(encode(value))


def has_too_many_values(data: bytes | str) -> bool:
    """Without parsing it: outside strings, a bracket or a comma comes before each value."""
    if len(data) <= MAX_JSON_VALUES:
        return False
    if isinstance(data, str):
        data = data.encode(errors="replace")
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")  # each quote now opens or closes
    values = quotes = 0
    for start in range(0, len(data), _SCAN_BYTES):
        pieces = data[start : start + _SCAN_BYTES].split(b'"')
        values += sum(map(b"".join(pieces[quotes % 2 :: 2]).count, (b"{", b"[", b",")))
        quotes += len(pieces) - 1
        if values > MAX_JSON_VALUES:
            return True
    return False


def loads(data: bytes | str) -> Any:
    """Unlike msgspec, this takes a byte-order mark and unpaired surrogates."""
    if has_too_many_values(data):
        raise InputError(f"That JSON has over {MAX_JSON_VALUES:,} values. Give it in parts.")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not valid JSON: {error}.") from None


def mended_json(data: bytes) -> bytes:
    """JSON with unpaired surrogate escapes replaced, for a parser that refuses them."""
    if b"\\ud" not in data and b"\\uD" not in data:
        return data
    return _ESCAPES.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)


def decoded(data: bytes) -> Any:
    """The body of an HTTP request, as a value that is plain already."""
    try:
        return msgspec.json.decode(mended_json(data.removeprefix(BOM_UTF8)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"That is not valid UTF-8 JSON: {error}.") from None


def copied(value: T) -> T:
    """A fast deep copy of a value that is already plain."""
    copy: T = msgspec.json.decode(msgspec.json.encode(value))
    return copy


def convert(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.".replace("`$.", "`")) from None


def nests_deeper(value: Any, levels: int) -> bool:
    layer = [value]
    for _ in range(levels):
        layer = [
            child
            for parent in layer
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not layer:
            return False
    return True
