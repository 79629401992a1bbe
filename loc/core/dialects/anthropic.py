"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from library_of_context.core.dialects.base import (
    FORGOTTEN,
    INTERRUPTED,
    TOOL_LABEL,
    Dialect,
    text_field,
)
from library_of_context.core.errors import InputError
from library_of_context.core.parts import Kind, Part, Path, call_parts, readable
from library_of_context.core.plain import Json
from library_of_context.core.values import Role

_THINKING = ("thinking", "redacted_thinking")


def _blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _results_first(blocks: list[Json]) -> list[Json]:
    return sorted(blocks, key=lambda block: block["type"] != "tool_result")


def _markers(messages: Sequence[Json]) -> list[Json]:
    return [b["cache_control"] for m in messages for b in _blocks(m) if b.get("cache_control")]


class Anthropic(Dialect):
    name = "anthropic"
    margin = 1.2
    binds_reasoning = True

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = message.get("role")
        if role not in ("user", "assistant", "system") or message.get("tool_calls"):
            raise InputError("`role` must be user, assistant or system, with calls as blocks")
        if message.get("content") is None:
            raise InputError("`content` is missing")
        parts = self.content_parts(message["content"], ("content",))
        kinds = {part.kind for part in parts}
        if ("call" in kinds and role != "assistant") or ("result" in kinds and role != "user"):
            raise InputError("calls belong to the assistant, and results to the user")
        return "tool" if "result" in kinds else role, parts

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        source = block.get("source")
        match block.get("type"):
            case "tool_use" if kind == "text":
                return self.call_parts(block, path)
            case "tool_result" if kind == "text":
                call_id, failed = text_field(block, "tool_use_id"), bool(block.get("is_error"))
                output = self.content_parts(block.get("content"), (*path, "content"), "output")
                return [Part("result", call_id=call_id, failed=failed), *output]
            case "thinking" | "redacted_thinking":
                return [Part("reasoning", str(block.get("signature") or block.get("data")), path)]
            case "document" if isinstance(source, dict) and source.get("type") == "text":
                return [Part("output", text_field(source, "data"), (*path, "source", "data"))]
        return super().block_parts(block, path, kind)

    def call_parts(self, call: Json, path: Path = ()) -> list[Part]:
        call_id, name = text_field(call, "id"), text_field(call, "name")
        return call_parts(call_id, name, call.get("input", {}), (*path, "input"))

    def tidy(self, message: Json) -> Json | None:
        if message.get("type") == "message":  # a whole reply, appended as it came
            message = {"role": message["role"], "content": message["content"]}
        given = _blocks(message)
        blocks = _results_first([b for b in given if b["type"] != "text" or b["text"].strip()])
        if not blocks:  # a system message may carry settings and no text
            return message if message["role"] == "system" and len(message) > 2 else None
        return message if blocks == given else {**message, "content": blocks}

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        def stripped(message: Json) -> Json | None:
            kept = [block for block in _blocks(message) if block["type"] not in _THINKING]
            if len(kept) == len(_blocks(message)):
                return message
            return {**message, "content": kept} if kept else None

        return [stripped(message) for message in group]

    def pair(self, group: Sequence[Json]) -> list[tuple[int | None, Json]]:
        waiting = {b["id"]: None for m in group for b in _blocks(m) if b["type"] == "tool_use"}

        def answered(block: Json) -> Json:
            if block["type"] != "tool_result" or waiting.pop(block["tool_use_id"], True) is None:
                return block
            return self.text_block(TOOL_LABEL + readable(self.block_parts(block, (), "text")))

        paired: list[tuple[int | None, Json]] = [
            (index, {**m, "content": _results_first([answered(b) for b in _blocks(m)])})
            for index, m in enumerate(group)
        ]
        closers = [{**self.result(call_id, INTERRUPTED), "is_error": True} for call_id in waiting]
        if not closers:
            return paired
        at = next((i for i, m in enumerate(group) if m["role"] != "assistant"), len(group))
        if at < len(group) and group[at]["role"] == "user":
            paired[at][1]["content"] = _results_first(paired[at][1]["content"] + closers)
        else:
            paired.insert(at, (None, {"role": "user", "content": closers}))
        return paired

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        for text in (*(readable(self.read(message)[1]) for message in leading), extra):
            system = self.joined(system, "", text) if text else system
        return system, []

    def keep_cache_markers(self, sent: list[Json], transcript: Sequence[Json]) -> list[Json]:
        """Move a marker whose block was paged out: to the end, or if one is there, to the start.

        The lost markers are the earliest, so long-lived ones still come before short-lived ones.
        """
        given = _markers(transcript)
        if not given or len(kept := _markers(sent)) >= len(given):
            return sent
        at = 0 if kept else len(sent) - 1
        *earlier, last = _blocks(sent[at]) or [{"type": None}]
        if last["type"] in (None, *_THINKING) or _markers([sent[at]]):
            return sent
        marked = {**sent[at], "content": [*earlier, {**last, "cache_control": given[0]}]}
        return [*sent[:at], marked, *sent[at + 1 :]]

    def skeleton(self, message: Json) -> Json:
        blocks = [
            {"type": "tool_use", "id": part.call_id, "name": part.name, "input": {}}
            if part.kind == "call"
            else self.result(part.call_id, FORGOTTEN)
            for part in self.read(message)[1]
            if part.kind in ("call", "result")
        ]
        return {"role": message["role"], "content": blocks or FORGOTTEN}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def result(self, call_id: str, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call_id, "content": text}
