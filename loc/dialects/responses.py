"""OpenAI Responses. A transcript is a flat list of items, of which few are messages."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from library_of_context.dialects.base import FORGOTTEN, INTERRUPTED, Paired
from library_of_context.dialects.blocks import (
    inline_media,
    inner,
    media_part,
    objects,
    opaque,
    text_field,
)
from library_of_context.dialects.exchange import Endpoint, Reply, RouteKind
from library_of_context.dialects.families import CLAUDE, Family, family_named
from library_of_context.dialects.media import BLANK_PNG
from library_of_context.dialects.openai import OpenAI
from library_of_context.dialects.state import CarriedState, State
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Part, call_parts, details, digest, replaced, strings
from library_of_context.model.plain import Json
from library_of_context.model.values import Role

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_ROLES = ("system", "developer", "user", "assistant")


class _BuiltIn(NamedTuple):
    """A built-in call that the client answers, in its smallest valid form."""

    call: Json
    output: Json  # that says the call was interrupted


_EXITED = {"stdout": "", "stderr": INTERRUPTED, "outcome": {"type": "exit", "exit_code": 1}}
_SCREEN = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{BLANK_PNG}"}
_CLIENT = {"execution": "client", "status": "completed"}
_BUILT_IN = {
    "apply_patch_call": _BuiltIn(
        {"operation": {"type": "update_file", "path": FORGOTTEN, "diff": ""}},
        {"status": "failed", "output": INTERRUPTED},
    ),
    "shell_call": _BuiltIn({"action": {"commands": [FORGOTTEN]}}, {"output": [_EXITED]}),
    "local_shell_call": _BuiltIn(
        {"action": {"type": "exec", "command": [FORGOTTEN], "env": {}}}, {"output": INTERRUPTED}
    ),
    "computer_call": _BuiltIn(
        {"action": {"type": "wait"}, "pending_safety_checks": []},
        {"status": "incomplete", "output": _SCREEN},
    ),
    "tool_search_call": _BuiltIn({"arguments": {}}, {**_CLIENT, "tools": []}),
    "video_metadata_call": _BuiltIn({}, {"execution": "client", "output": INTERRUPTED}),
    "video_read_call": _BuiltIn({}, {**_CLIENT, "output": INTERRUPTED}),
}
_OUTPUT_OF = {call: f"{call}_output" for call in (*_CALLS, *_BUILT_IN)}
_OUTPUT_OF["tool_search_call"] = "tool_search_output"
_CALL_OF = {output: call for call, output in _OUTPUT_OF.items()}
_RUN_BY_PROVIDER = (
    *("file_search_call", "web_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_approval_request", "mcp_approval_response", "program", "program_output"),
    *("clock_call", "clock_call_output", "multi_agent_call", "multi_agent_call_output"),
)
_SET_BY_CLIENT = ("additional_tools", "configuration_update")
# These must go back word for word, so we look for no text inside them.
_VERBATIM = (
    *_SET_BY_CLIENT,
    *("compaction", "compaction_trigger", "mcp_list_tools", "tool_search_output", "program"),
    *("reasoning_deadline", "current_time_reminder", "item_reference"),
)
_OTHER = ("agent_message", "encrypted_content", "refusal", "text", "summary_text", "reasoning_text")


def _type(item: Json) -> str:
    is_reference = item.keys() <= {"id", "type"} and item.get("id")
    return str(item.get("type") or ("item_reference" if is_reference else "message"))


def _tool_names(tools: Any, prefix: str = "") -> Iterator[str]:
    for tool in objects(tools):
        name = f"{prefix}{tool.get('name') or tool.get('server_label') or tool.get('type')}"
        yield from _tool_names(tool["tools"], f"{name}.") if tool.get("tools") else [name]


def _is_report(agent_message: Json) -> bool:
    """From a subagent to its parent: /root/count to /root."""
    return str(agent_message.get("author")).startswith(f"{agent_message.get('recipient')}/")


def _states(item: Json) -> Iterator[State]:
    match kind := _type(item):
        case "additional_tools":
            yield from (State("tools", f"tool {name}") for name in _tool_names(item.get("tools")))
        case "tool_search_output":
            names = _tool_names(item.get("tools"))
            yield from (State("loaded tools", f"loaded {name}") for name in names)
        case "mcp_list_tools":
            yield State("tools", f"server {item.get('server_label')}")
        case "configuration_update":
            for name, value in item.items():
                if name == "tools":  # a change may refer to any earlier one
                    yield State("tools", digest(value))
                elif name not in ("type", "id") and value is not None:
                    settings = value if isinstance(value, dict) else [""]
                    yield from (State("settings", f"{name} {each}") for each in settings)
        case "reasoning_deadline" | "current_time_reminder":
            yield State("settings", kind)
        case "compaction":
            yield State("compaction", kind)
        case "agent_message" if not _is_report(item):
            yield State("task", digest(item.get("content")))


def is_one_pass(reply: Sequence[Json]) -> bool:
    """Whether none of the provider's own tools ran. What they read is billed as input too."""
    return all(_type(item) in ("message", "reasoning", *_OUTPUT_OF) for item in reply)


class _Responses(Endpoint):
    upstream, transcript_field, system_field = "openai", "input", "instructions"
    routes: ClassVar[Mapping[RouteKind, str]] = {
        "turn": "(?:.+/)?responses",
        "compaction": "(?:.+/)?responses/compact",
        "count": "(?:.+/)?responses/input_tokens",
    }
    continuation_fields = ("previous_response_id", "conversation")
    template_fields = ("prompt",)

    def recognises(self, path: str, headers: Mapping[str, str]) -> bool:
        return path.startswith("responses")

    def reply_schema(self, body: Json) -> object:
        return inner(body, "text", "format")

    def reply(self, events: list[Json]) -> Reply:
        response = events[-1].get("response", events[-1])
        if response.get("status", "completed") != "completed" or "id" not in response:
            return Reply([])
        done = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
        items = response.get("output") or done
        return Reply(items, response.get("usage") if is_one_pass(items) else None)


class Responses(OpenAI):
    name = "responses"
    endpoint = _Responses()
    itemised = True
    text_types = ("input_text", "output_text")
    known_types = frozenset((*_BUILT_IN, *_CALL_OF, *_RUN_BY_PROVIDER, *_VERBATIM, *_OTHER))
    inner_text_fields = (
        *("output", "stdout", "stderr", "text", "logs", "code"),
        *("command", "commands", "path", "diff", "query", "queries"),
    )

    def family_shown_by(self, message: Json) -> Family | None:
        """The OpenAI Agents SDK notes the model on each item, and OpenRouter a signature's form."""
        if message.keys().isdisjoint(("provider_data", "format")):
            return None
        noted, form = message.get("provider_data"), str(message.get("format"))
        signed = inner(noted, "thinking_blocks") or form.startswith("anthropic")
        return family_named(str(inner(noted, "model") or "")) or (CLAUDE if signed else None)

    def transcript(self, given: Any) -> Any:
        return [self.message("user", given)] if isinstance(given, str) else given

    def check_whole(self, transcript: Sequence[Json]) -> None:
        """`read` takes a reference all the same, as a stored thread may hold one."""
        for index, item in enumerate(transcript):
            if _type(item) == "item_reference":
                raise InputError(
                    f"Message {index} is an `item_reference`. Only the provider has its text, so "
                    "it cannot be counted or remembered. Send the item itself. The Vercel AI SDK "
                    "does so with `store: false` in `providerOptions.openai`."
                )

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        kind = _type(message)
        if kind == "message":
            role = message.get("role")
            if role not in _ROLES or "tool_calls" in message:
                raise InputError("`role` must be system, developer, user or assistant")
            if message.get("content") is None:
                raise InputError("`content` is missing")
            parts = self.content_parts(message["content"], ("content",))
            return role, parts + self.extra_media(message)
        if kind == "reasoning":
            seal = message.get("encrypted_content") or message.get("id")
            return "assistant", [Part("reasoning", str(seal))]
        if kind in _CALLS:
            return "assistant", self.call_parts(message)
        if kind in _OUTPUTS:
            output = self.content_parts(message.get("output"), ("output",), "output")
            if kind == "function_call_output" and message.get("call_id") is None:
                return "tool", output  # news from a tool that nothing called
            return "tool", [Part("result", call_id=text_field(message, "call_id")), *output]
        return self._read_other(kind, message)

    def _read_other(self, kind: str, item: Json) -> tuple[Role, list[Part]]:
        """Such an item is identified as a whole, as a tool's if it answers, else the model's."""
        role: Role = "tool" if kind.endswith(("_output", "_response")) else "assistant"
        whole = replace(opaque("other", item, ()), name=kind, filed_as=role)
        call_id = str(item.get("call_id") or item.get("id"))
        pairs = item.get("execution") != "server"
        result = []
        if kind in _CALL_OF and pairs:
            result.append(Part("result", call_id=call_id, detail=True))
        if role == "tool" and isinstance(item.get("output"), str):
            output = Part("output", item["output"], ("output",))
            identity = Part("other", str(item.get("call_id")))
            return role, [identity, *details([whole]), *result, output]
        if kind == "agent_message":
            said = details(self.content_parts(item.get("content"), ("content",)))
            return "tool" if _is_report(item) else "user", [whole, *said]
        if kind in _BUILT_IN and pairs:
            call = Part("call", name=kind.removesuffix("_call"), call_id=call_id, detail=True)
            return role, [whole, call, *self.inner_parts(item, (), "argument")]
        if kind in _VERBATIM:
            return "developer" if kind in _SET_BY_CLIENT else role, [whole, *result]
        if kind == "program_output" and isinstance(item.get("result"), str):
            return role, [whole, Part("output", item["result"], ("result",), detail=True)]
        if kind == "image_generation_call" and isinstance(item.get("result"), str):
            return role, [whole, media_part("image", ("result",))]
        if kind in self.known_types:
            return role, [whole, *result, *self.inner_parts(item, ())]
        files = [part for path, _, text in strings(item) for part in inline_media(text, path)]
        return role, [whole, *files]

    def call_parts(self, call: Json) -> list[Part]:
        if isinstance(call, dict) and _type(call) in _BUILT_IN:
            return [Part("call", name=_type(call))]
        call_id, name = text_field(call, "call_id"), text_field(call, "name")
        if _type(call) == "custom_tool_call":
            text = Part("argument", text_field(call, "input"), ("input",), "input")
            return [Part("call", name=name, call_id=call_id), text]
        return call_parts(call_id, name, call.get("arguments", ""), ("arguments",))

    def carried_state(self, message: Json) -> CarriedState:
        base, kind = super().carried_state(message), _type(message)
        own = str(message.get("call_id") or message.get("id"))
        caller, approval = inner(message, "caller", "caller_id"), message.get("approval_request_id")
        opens = [own] if message.get("async") or kind in ("program", "mcp_approval_request") else []
        ended = [str(approval)] if approval else []
        if kind == "program_output":
            ended = [own]
        return base._replace(
            states=[*base.states, *_states(message)],
            mentions=[*base.mentions, *opens, *ended, *([str(caller)] if caller else [])],
            opens=opens,
            closes=[*base.closes, *ended],
            by_code=[own] if caller else [],
        )

    def input_tokens(self, usage: Json) -> int | None:
        """The details, which LangChain spells its own way, mean that the cache is included."""
        includes_cache = "input_tokens_details" in usage or "input_token_details" in usage
        return usage.get("input_tokens") if includes_cache else None

    def tidy(self, message: Json) -> Json | None:
        return None if message == {"type": "reasoning"} else message

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        """An item that keeps its server id needs its reasoning, so the ids go too.

        Built-in tools' items cannot do without their ids; a group with one stays whole.
        """
        if any(_type(item) not in ("message", "reasoning", *_CALLS, *_OUTPUTS) for item in group):
            return list(group)
        return [
            None if _type(item) == "reasoning" else {k: v for k, v in item.items() if k != "id"}
            for item in group
        ]

    def pair(self, group: Sequence[Json], apart: Set[str] = frozenset()) -> Paired:
        if any(_type(item) == "item_reference" for item in group):  # it may be a call or a result
            return list(enumerate(group))
        return super().pair(group, apart)

    def interrupted(self, message: Json, call: Part) -> Json | None:
        if message.get("async"):
            return None
        kind = _type(message)
        output = _BUILT_IN[kind].output if kind in _BUILT_IN else {"output": INTERRUPTED}
        named = {"id": call.call_id} if kind == "local_shell_call" else {}
        return {"type": _OUTPUT_OF[kind], "call_id": call.call_id, **named, **output}

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        return self.joined(system, "", extra) if extra else system, leading

    def skeleton(self, message: Json) -> Json:
        kind = _type(message)
        names = ("type", "call_id", "name", "namespace", "role", "async")
        kept: Json = {key: message[key] for key in names if key in message}
        if kind == "reasoning":
            return kept
        if kind in _CALLS:
            return {**kept, "arguments" if kind == "function_call" else "input": "{}"}
        if built_in := _BUILT_IN.get(_CALL_OF.get(kind, kind)):
            kept |= {key: message[key] for key in ("id", "status", "execution") if key in message}
            bare = built_in.call if kind in _BUILT_IN else built_in.output
            for path, _, text in strings(bare):
                bare = replaced(bare, path, FORGOTTEN) if text == INTERRUPTED else bare
            return {**bare, **kept}
        if kind in _OUTPUTS:
            return {**kept, "output": FORGOTTEN}
        role = self.read(message)[0]
        return self.message("user" if role == "tool" else role, FORGOTTEN)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        definition = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", **definition, "strict": False}

    def tool_names(self, definition: Json) -> list[str]:
        return list(_tool_names([definition]))

    def result(self, call: Part, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call.call_id, "output": text}
