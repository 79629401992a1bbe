"""What a proxied request asks for: a turn of a thread, or something on the side.

A host also calls the model for ends of its own, under the thread's id. Some calls stand alone,
such as for a title. Others are the thread's transcript with a question added, such as for a
summary. That question is not the user's, so it is kept apart from the transcript.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from library_of_context import ops
from library_of_context.billing.catalogue import find_model
from library_of_context.dialects import Dialect, for_model
from library_of_context.dialects.blocks import objects
from library_of_context.dialects.exchange import Endpoint
from library_of_context.dialects.messages import read_message
from library_of_context.hosts.profile import SESSION_HEADER
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_ID_CHARS
from library_of_context.model.plain import Json
from library_of_context.model.values import INSTRUCTION_ROLES, GovernedPrompt, check_id
from library_of_context.protocols.binding import errors_naming
from library_of_context.protocols.proxy.identity import Purpose, identify, purpose_of
from library_of_context.protocols.proxy.routes import Route

UNKNOWN_MODEL_BUDGET = 100_000  # a coding agent's system text and tools alone take about 25,000
_BUDGET_DIGITS = 9  # more than any budget has; `int` refuses a very long number in its own way
_HEADER_OF = {"token_budget": "X-Library-Budget", "dropped": "X-Library-Dropped"}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class ProxyRequest:
    endpoint: Endpoint
    data: bytes
    body: Json
    op: ops.Govern
    purpose: Purpose
    question: list[Json]  # the host's own, which follows `op.messages`
    may_be_side_call: bool  # a host sent it with no tools and no history, as it does to get a title

    def with_transcript(self, messages: list[Json], system: object = None) -> bytes:
        """The body to send. It is the client's own bytes if nothing has changed."""
        if messages == self.op.messages and system in (None, self.op.system):
            return self.data
        body = self.endpoint.with_transcript(self.body, [*messages, *self.question], system)
        return msgspec.json.encode(body)

    def governed(self, prompt: GovernedPrompt) -> bytes:
        return self.with_transcript(prompt.messages, prompt.system)


def _is_opening_request(dialect: Dialect, messages: list[Json]) -> bool:
    """Whether a transcript has neither a turn of the model nor tools of its own."""
    for index, message in enumerate(messages):
        if read_message(dialect, message, index)[0] in ("assistant", "tool"):
            return False
        if any(state.reason == "tools" for state in dialect.carried_state(message).states):
            return False
    return True


def _last_words(dialect: Dialect, messages: list[Json]) -> tuple[int, str]:
    """The place of the last turn, and the text that it ends with if it is the user's."""
    for index in reversed(range(len(messages))):
        role, parts = read_message(dialect, messages[index], index)
        if role not in INSTRUCTION_ROLES:
            said = role != "assistant" and parts and parts[-1].kind == "text"
            return index, parts[-1].text if said else ""
    return 0, ""


def _is_wordless(dialect: Dialect, message: Json) -> bool:
    """Codex asks OpenAI for a summary with an item of a special type."""
    return all(part.kind == "other" for part in dialect.read(message)[1])


def _split(dialect: Dialect, messages: list[Json], at: int) -> tuple[list[Json], list[Json]]:
    """The transcript, and the question. Claude Code adds that to the user's last message."""
    last, field = messages[at], dialect.content_field
    if not isinstance(blocks := last.get(field), list) or len(blocks) < 2:
        return messages[:at], messages[at:]
    before, question = last | {field: blocks[:-1]}, last | {field: blocks[-1:]}
    return [*messages[:at], before], [question, *messages[at + 1 :]]


def _budget(headers: Mapping[str, str], default: int | None, model: str | None) -> int | None:
    """None leaves it to the model's window."""
    if (given := headers.get("X-Library-Budget")) is None:
        known = find_model(model)
        return default or (None if known and known.window else UNKNOWN_MODEL_BUDGET)
    if not given.isdecimal() or len(given) > _BUDGET_DIGITS:
        raise InputError("`X-Library-Budget` must be a whole number of tokens.")
    return int(given)


def _is_private(headers: Mapping[str, str]) -> bool:
    """A value that is not understood is refused: to pass it over would share the thread."""
    if (given := headers.get("X-Library-Private", "false").lower()) not in _TRUTH:
        raise InputError("`X-Library-Private` must be true or false.")
    return _TRUTH[given]


def _model(route: Route, body: Json) -> str | None:
    given = body.get("model")
    model = given if given and isinstance(given, str) else route.model
    return model and model[:MAX_ID_CHARS]


def without_reasoning(route: Route, body: Json) -> bytes | None:
    """The body of a request that is not governed, less its reasoning. None if it has none."""
    messages = route.dialect.transcript(route.endpoint.transcript(body))
    if not isinstance(messages, list) or objects(messages) != messages:
        return None
    parts = [p for i, m in enumerate(messages) for p in read_message(route.dialect, m, i)[1]]
    if not any(part.kind == "reasoning" for part in parts):
        return None
    bare = for_model(route.dialect, _model(route, body), messages).without_reasoning(messages)
    return msgspec.json.encode(route.endpoint.with_transcript(body, [*filter(None, bare)], None))


def _operation(
    route: Route,
    headers: Mapping[str, str],
    budget: int | None,
    body: Json,
    session_id: str,
    messages: object,
) -> ops.Govern:
    endpoint, model = route.endpoint, _model(route, body)
    check_id(SESSION_HEADER, session_id)  # headers, unlike the body, may be broken text
    for name in "X-Library-Collection", "X-Library-User":
        check_id(name, headers.get(name, "default"))
    tools, schema = endpoint.tools(body), endpoint.reply_schema(body)
    fields = {
        "session_id": session_id,
        "collection": headers.get("X-Library-Collection"),
        "user_id": headers.get("X-Library-User"),
        "private": _is_private(headers),
        "token_budget": _budget(headers, budget, model),
        "remember": False,
        "dropped": headers.get("X-Library-Dropped"),
        "dialect": route.dialect.name,
        "model": model,
        "messages": messages,
        "system": endpoint.system(body),
        "tools": [*tools, schema] if schema and isinstance(tools, list) else tools,
    }
    with errors_naming(_HEADER_OF | {"messages": endpoint.transcript_field}):
        return ops.parse(ops.Govern, fields, is_plain=True)


def read_request(
    route: Route, headers: Mapping[str, str], budget: int | None, data: bytes, body: Json
) -> ProxyRequest | None:
    """None for a request with no transcript to govern."""
    dialect, endpoint = route.dialect, route.endpoint
    identity = identify(headers, body)
    if continued := next((name for name in endpoint.continuation_fields if body.get(name)), None):
        raise InputError(
            f"With `{continued}` the provider holds the history, so it cannot be governed. "
            "Send the whole transcript instead."
        )
    messages = dialect.transcript(endpoint.transcript(body))
    if not messages and any(map(body.get, endpoint.template_fields)):
        return None
    if identity is None:
        raise InputError(f"Name the conversation in the `{SESSION_HEADER}` header.")
    op = _operation(route, headers, budget, body, identity.session_id, messages)
    if route.kind == "compaction" or any(map(body.get, endpoint.compaction_fields)):
        # The client may hold its newest turns back from it, and they are no edit.
        op = msgspec.structs.replace(op, fill=True, dropped=op.dropped or "trimmed")
        return ProxyRequest(endpoint, data, body, op, "compaction", [], may_be_side_call=False)
    has_tools = bool(endpoint.tools(body))
    may_be_side_call = (
        identity.from_host and not has_tools and _is_opening_request(dialect, op.messages)
    )
    at, words = _last_words(dialect, op.messages)
    purpose = purpose_of(headers, words if identity.from_host else "", has_tools=has_tools)
    transcript, question = op.messages, list[Json]()
    if purpose == "summary" and _is_wordless(dialect, transcript[-1]):
        transcript, question = transcript[:-1], transcript[-1:]
    elif purpose != "turn" and words:
        transcript, question = _split(dialect, transcript, at)
    if not transcript:
        question = []
    if question:
        # It is counted as a tool's definition, which also takes room and is not stored.
        tools = [*(op.tools or ()), dialect.tool("question", words, {"type": "object"})]
        op = msgspec.structs.replace(
            op, messages=transcript, tools=tools, fill=purpose == "summary"
        )
    return ProxyRequest(endpoint, data, body, op, purpose, question, may_be_side_call)
