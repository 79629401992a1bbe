"""Anthropic Messages."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from library_of_context.dialects.blocks import inner, is_compaction, objects, text_field
from library_of_context.dialects.citations import Cited, Source, anthropic_cited, anthropic_sources
from library_of_context.dialects.exchange import Endpoint, Reply, RouteKind
from library_of_context.dialects.families import CLAUDE
from library_of_context.dialects.state import CarriedState, State
from library_of_context.dialects.turns import Turns
from library_of_context.model.counting import Fields
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Kind, Part, Path, call_parts, strings
from library_of_context.model.plain import Json
from library_of_context.model.values import Role

_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_SERVER_RESULTS = tuple(
    f"{tool}_tool_result"
    for tool in (
        *("web_search", "web_fetch", "advisor", "tool_search", "mcp"),
        *("code_execution", "bash_code_execution", "text_editor_code_execution"),
    )
)
# These blocks must go back word for word, so we look for no text inside them.
_STATE = ("compaction", "tool_addition", "tool_removal", "mcp_tool_listing", "container_upload")
_OTHER = ("search_result", "document", "tool_reference", "browser_state", "fallback")


class _Messages(Endpoint):
    upstream, system_field = "anthropic", "system"
    routes: ClassVar[Mapping[RouteKind, str]] = {
        "turn": "messages",
        "count": "messages/count_tokens",
    }
    continuation_fields = ("thread",)
    compaction_fields = ("compaction",)

    def recognises(self, path: str, headers: Mapping[str, str]) -> bool:
        has_headers = "anthropic-version" in headers or "x-api-key" in headers
        return has_headers or path.startswith("messages")

    def reply_schema(self, body: Json) -> object:
        return inner(body, "output_config", "format")

    def reply(self, events: list[Json]) -> Reply:
        message = events[0].get("message", events[0])
        blocks, usage = dict(enumerate(message["content"])), message.get("usage") or {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)  # of each block's fields
        for event in events[1:]:
            usage |= {key: value for key, value in (event.get("usage") or {}).items() if value}
            index, delta = event.get("index", 0), event.get("delta", {})
            if event["type"] == "content_block_start":
                blocks[index] = event["content_block"]
            elif event["type"] != "content_block_delta":
                continue
            elif "citation" in delta:
                cited = blocks[index].get("citations") or []
                blocks[index]["citations"] = [*cited, delta["citation"]]
            else:  # text, a call's arguments, thinking, its signature, or a compaction
                for key, piece in delta.items():
                    if key != "type" and isinstance(piece, str):
                        pieces[index, key].append(piece)
        for (index, key), some in pieces.items():
            if key != "partial_json":
                blocks[index][key] = "".join([blocks[index].get(key) or "", *some])
            elif arguments := "".join(some):
                try:
                    blocks[index]["input"] = json.loads(arguments)
                except ValueError:  # the reply ended inside a call, and is billed all the same
                    return Reply([], usage)
        finished = events[-1]["type"] in ("message", "message_stop")
        whole = {"role": "assistant", "content": [*blocks.values()]}
        return Reply([whole] if finished else [], usage)


def _loaded(block: Json) -> list[str]:
    """The deferred tools that a block shows to the model."""
    if block["type"] in ("tool_result", "tool_search_tool_result"):
        return [name for _, field, name in strings(block.get("content")) if field == "tool_name"]
    if block["type"] in ("tool_addition", "compaction"):
        return [name for _, field, name in strings(block) if field == "name"]
    return []


def _states(block: Json) -> Iterator[State]:
    match block["type"]:
        case "compaction" if is_compaction(block):
            yield State("compaction", "compaction")
        case "tool_addition" | "tool_removal":
            definition = inner(block, "tool", "definition")
            tool = next(iter(objects([definition, block.get("tool")])), {})
            name = f"{tool.get('server_name') or tool.get('mcp_server_name')} {tool.get('name')}"
            yield State("tools", f"offer {name}")
            if definition:  # a later change refers to it
                yield State("tools", f"definition {name}")
        case "mcp_tool_listing":
            yield State("tools", f"server {block.get('mcp_server_name')}")
        case "container_upload":
            yield State("instructions", f"upload {block.get('file_id')}")
        case "tool_result" | "tool_search_tool_result":
            yield from (State("loaded tools", f"loaded {name}") for name in _loaded(block))


class Anthropic(Turns):
    name = "anthropic"
    endpoint = _Messages()
    usual_family = CLAUDE
    known_types = frozenset((*_SERVER_CALLS, *_SERVER_RESULTS, *_STATE, *_OTHER))
    fields = Fields(
        unread=("role", "type", "cache_control"),
        free_form=("input",),
        signatures=("signature",),
        encrypted=("encrypted_content", "encrypted_index", "encrypted_stdout"),
        encrypted_types=("redacted_thinking",),
    )
    inner_text_fields = ("text", "content", "stdout", "stderr")

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = message.get("role")
        if role not in ("user", "assistant", "system") or message.get("tool_calls"):
            raise InputError("`role` must be user, assistant or system, with calls as blocks")
        sets_output = role == "system" and message.get("output_config")
        if message.get("content") is None and not sets_output:
            raise InputError("`content` is missing")
        parts = self.content_parts(message.get("content"), ("content",))
        return self.role_of(role, parts), parts + self.extra_media(message)

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        source = block.get("source")
        match block.get("type"):
            case "tool_use" if kind == "text":
                return self.call_parts(block, path)
            case "tool_result" if kind == "text":
                call_id = text_field(block, "tool_use_id")
                failed = bool(block.get("is_error")) or block.get("status") == "failed"
                output = self.content_parts(block.get("content"), (*path, "content"), "output")
                return [Part("result", path=path, call_id=call_id, failed=failed), *output]
            case "thinking" | "redacted_thinking":
                return [Part("reasoning", str(block.get("signature") or block.get("data")), path)]
            case "document" if isinstance(source, dict) and source.get("type") == "text":
                return [Part("output", text_field(source, "data"), (*path, "source", "data"))]
        return super().block_parts(block, path, kind)

    def inner_parts(self, block: Any, path: Path, kind: Kind = "output") -> list[Part]:
        if block["type"] in _STATE:
            return []
        parts = super().inner_parts(block, path, kind)
        page = inner(block, "content", "content", "source", "data")
        place = (*path, "content", "content", "source", "data")  # in what web_fetch returns
        if isinstance(page, str) and all(part.path != place for part in parts):
            parts.append(Part(kind, page, place, detail=True))
        return parts

    def call_parts(self, call: Json, path: Path = ()) -> list[Part]:
        call_id, name = text_field(call, "id"), text_field(call, "name")
        return call_parts(call_id, name, call.get("input", {}), (*path, "input"))

    def carried_state(self, message: Json) -> CarriedState:
        base, blocks = super().carried_state(message), self.blocks(message)
        lapses = message.get("clear_at") == "next_user_message"
        states = [state._replace(lapses=lapses) for state in base.states]
        states += [state for block in blocks for state in _states(block)]
        if isinstance(settings := message.get("output_config"), dict):
            states += [State("settings", f"output {name}") for name in settings if settings[name]]
        callers = {str(b.get("id")): inner(b, "caller", "tool_id") for b in blocks}
        callers = {call: caller for call, caller in callers.items() if caller}
        started = [str(b.get("id")) for b in blocks if b["type"] in _SERVER_CALLS]
        ended = [str(b.get("tool_use_id")) for b in blocks if b["type"] in _SERVER_RESULTS]
        results = filter(self.is_result, blocks)
        running = [block["tool_use_id"] for block in results if block.get("status") == "running"]
        return base._replace(
            states=states,
            mentions=[*base.mentions, *started, *ended, *map(str, callers.values())],
            opens=[*running, *(call for call in started if call not in ended)],
            closes=[*(call for call in base.closes if call not in running), *ended],
            by_code=list(callers),
        )

    def loaded_tools(self, transcript: Sequence[Json]) -> set[str]:
        blocks = (block for message in transcript for block in objects(message.get("content")))
        return {name for block in blocks if "type" in block for name in _loaded(block)}

    def input_tokens(self, usage: Json) -> int | None:
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        if all(usage.get(name) is None for name in names):
            return None
        if passes := usage.get("iterations"):
            # The totals add up the server's passes. Only the first read just what we sent.
            if passes[0].get("type", "message") != "message":
                return 0
            usage = passes[0]
        elif any((usage.get("server_tool_use") or {}).values()):
            return 0
        return sum(usage.get(name) or 0 for name in names)

    def is_result(self, block: Json) -> bool:
        return bool(block["type"] == "tool_result")

    def is_reasoning(self, block: Json) -> bool:
        return block["type"] in _THINKING

    def sources(self, block: Json) -> Iterable[Source]:
        return anthropic_sources(block)

    def citations(self, block: Json) -> list[tuple[Json, Cited | None]]:
        return [(each, anthropic_cited(each)) for each in objects(block.get("citations"))]

    def with_citations(self, block: Json, citations: list[Json]) -> list[Json]:
        bare = {name: value for name, value in block.items() if name != "citations"}
        return [bare | {"citations": citations} if citations else bare]

    def tidy(self, message: Json) -> Json | None:
        if message.get("type") == "message":  # a whole reply, appended as it came
            message = {"role": message["role"], "content": message["content"]}
        blocks = [b for b in self.blocks(message) if b["type"] != "text" or b["text"].strip()]
        if not blocks and message["role"] == "system" and message.get("output_config"):
            return message
        return self.with_blocks(message, blocks)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def bare_call(self, call: Part) -> Json:
        return {"type": "tool_use", "id": call.call_id, "name": call.name, "input": {}}

    def result(self, call: Part, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call.call_id, "content": text}

    def interrupted(self, call: Part) -> Json:
        return {**super().interrupted(call), "is_error": True}

    def echoing(self, ours: Json, message: Json, part: Part) -> Json:
        """A toolset's results name it. For some of its tools, only an error may be plain text."""
        field = "id" if part.kind == "call" else "tool_use_id"
        own = next(block for block in self.blocks(message) if block.get(field) == part.call_id)
        if not (toolset := own.get("toolset_name")):
            return ours
        is_state = any(b.get("type") == "browser_state" for b in objects(own.get("content")))
        failed = {"is_error": True} if is_state or own.get("is_error") else {}
        return ours | {"toolset_name": toolset} | failed
