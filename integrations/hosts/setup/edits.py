"""Change our part of someone else's file, and nothing else in it.

An edit takes the file's text and gives the new text. Given None to put in, it takes our part out.
"""

import codecs
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from library_of_context.integrations.hosts.setup import jsonc
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

Edit = Callable[[str], str]
Table = MutableMapping[str, Any]


class PlannedEdit(NamedTuple):
    path: Path
    old: bytes
    new: bytes  # a file that is left empty is deleted

    def apply(self) -> None:
        """A reader sees the old file or the new one, never a part. A link stays a link."""
        target = self.path.resolve()
        if not self.new and not self.path.is_symlink():
            target.unlink()
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(self.new)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def planned(path: Path, edit: Edit) -> PlannedEdit:
    """What the edit would do. The byte-order mark and the line endings stay as they are."""
    old = path.read_bytes() if path.exists() else b""
    try:
        text = old.decode("utf-8-sig")
        if "\0" in text:
            raise ValueError("it is not UTF-8 text")
        crlf = 0 < text.count("\r\n") == text.count("\n")
        text = edit(text.replace("\r\n", "\n") if crlf else text)
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        why = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise InputError(
            f"Cannot edit {path} ({why}). Mend it, and run `setup` again. Nothing was changed."
        ) from None
    bom = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    text = text.replace("\n", "\r\n") if crlf else text
    return PlannedEdit(path, old, bom + text.encode(errors="backslashreplace"))


def _put(table: Table, keys: Sequence[str], value: Any) -> None:
    """Set a nested key. None removes it, and the tables that this leaves empty."""
    key, *rest = keys
    if not isinstance(table, MutableMapping):
        raise ValueError(f"`{key}` has no table to go in")
    if rest and (value is not None or key in table):
        table.setdefault(key, {})
        was_empty = table[key] == {}
        _put(table[key], rest, value)
        if not (was_empty or table.get(key)):
            table.pop(key, None)
    elif value is None:
        table.pop(key, None)
    elif isinstance(value, dict) and isinstance(table.get(key), MutableMapping):
        for name, item in value.items():  # what the user added to our entry stays
            _put(table[key], [name], item)
    elif table.get(key) != value:
        table[key] = value


def _json(change: Callable[[Json], None]) -> Edit:
    def edit(text: str) -> str:
        before, after = (json.loads(text if text.strip() else "{}") for _ in range(2))
        if not isinstance(after, dict):
            raise ValueError("it is not a JSON object")
        change(after)
        if after == before:
            return text
        indent = found[0] if (found := re.search(r"(?<=\n)[ \t]+(?=\S)", text)) else "  "
        ending = text[len(text.rstrip()) :] if text.strip() else "\n"
        return json.dumps(after, indent=indent, ensure_ascii=False) + ending if after else ""

    return edit


def json_entry(keys: Sequence[str], value: object) -> Edit:
    return _json(lambda document: _put(document, keys, value))


def jsonc_entry(keys: Sequence[str], value: object) -> Edit:
    """For a host that allows comments in the file. They stay."""

    def edit(text: str) -> str:
        plain = jsonc.as_json(text)
        changed = json_entry(keys, value)(plain)
        if plain == text:
            return changed
        with_an_object = text if plain.strip() else text + "\n{}\n"
        return jsonc.rewritten(with_an_object, json.loads(changed or "{}"))

    return edit


def toml_entry(keys: Sequence[str], value: Json | None) -> Edit:
    def edit(text: str) -> str:
        _put(wanted := tomllib.loads(text), keys, value)
        if wanted == tomllib.loads(text):
            return text
        (inline := tomlkit.inline_table()).update(value or {})
        # Among dotted keys, tomlkit's new table would swallow the lines that follow it.
        for form in value, value and inline:
            _put(document := tomlkit.parse(text), keys, form)
            if tomllib.loads(new := tomlkit.dumps(document)) == wanted:
                return new.rstrip("\n") + "\n" if new.strip() else ""
        raise ValueError(f"`{keys[0]}` must be written as tables, such as [{keys[0]}.name]")

    return edit


def json_hooks(events: Sequence[str], handler: Json | None, ours: Callable[[Any], bool]) -> Edit:
    """One handler of ours for each event. One that is there already keeps its place."""

    def change(document: Json) -> None:
        for event in events:
            match document.get("hooks", {}):
                case dict(hooks) if isinstance(groups := hooks.get(event, []), list) and all(
                    isinstance(g, dict) and isinstance(g.get("hooks"), list) for g in groups
                ):
                    pass
                case _:
                    raise ValueError(f"`hooks.{event}` is not a list of groups")
            present = [each for group in groups for each in group["hooks"] if ours(each)]
            if handler and present:
                present[0] |= handler
                present[0].pop("args", None)  # earlier releases gave the command so
            elif handler:
                _put(document, ["hooks", event], [*groups, {"hooks": [dict(handler)]}])
            elif present:
                left = [g | {"hooks": [h for h in g["hooks"] if not ours(h)]} for g in groups]
                _put(document, ["hooks", event], [g for g in left if g["hooks"]] or None)

    return _json(change)


def block(opening: str, closing: str, body: str | None) -> Edit:
    """Lines between two markers, at the end of a text file."""

    def edit(text: str) -> str:
        ours = f"{opening}\n{body}{closing}\n" if body else ""
        before, found, rest = text.partition(opening)
        if not found:
            return f"{text}\n{ours}" if text and ours else text + ours
        _, closed, after = rest.partition(closing)
        if not closed:
            raise ValueError(f"the line `{closing}` is missing")
        after = after.removeprefix("\n")
        return (before if ours or after else before.removesuffix("\n")) + ours + after

    return edit
