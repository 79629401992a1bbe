"""Write the same conversation in each provider's form."""

import base64
import itertools
import json
import random
import struct
from typing import NamedTuple

from tests.support.modes import MODES, gateway_signature, is_user_turn
from tests.support.rules import GEMINI_SIGNATURE, blocks, signature

DIALECTS = ("openai", "anthropic", "responses")  # those whose text may be a plain string
ALL_DIALECTS = (*DIALECTS, "gemini", "bedrock")
_numbers = itertools.count(1)
_names = {}  # by call id: Gemini's results repeat the name


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict


def call(name="run", **arguments):
    made = Call(f"call_{next(_numbers)}", name, arguments)
    _names[made.id] = name
    return made


def user(text, dialect=None):
    if dialect in ("gemini", "bedrock"):
        return {"role": "user", "parts" if dialect == "gemini" else "content": [{"text": text}]}
    return {"role": "user", "content": text}


def reply(mode, text="", calls=(), thinking="", request=((), None, None)):
    """The model's items. `request` is the messages, system and tools that they answer."""
    if mode == "manual-thinking":  # it thinks as its turn begins, and only then
        thinking = (thinking or "Hm.") * is_user_turn(request[0][-1])
    first, *rest = _reply(MODES[mode].dialect, text, calls, thinking, request)
    if mode == "deepseek":
        first["reasoning_content"] = thinking or "Hm."
    elif mode == "claude-responses" and thinking:
        first["encrypted_content"] = gateway_signature(*request)
    elif mode == "claude-chat" and thinking:
        detail = {"type": "reasoning.text", "text": thinking, "format": "anthropic-claude-v1"}
        first["reasoning"] = thinking
        first["reasoning_details"] = [detail | {"signature": gateway_signature(*request)}]
    return [first, *rest]


def _reply(dialect, text, calls, thinking, request):
    if dialect == "openai":
        listed = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
            }
            for c in calls
        ]
        return [
            {
                "role": "assistant",
                "content": text or None,
                **({"tool_calls": listed} if calls else {}),
            }
        ]
    if dialect == "anthropic":
        signed = {
            "type": "thinking",
            "thinking": thinking,
            "signature": signature(thinking, *request) if thinking else "",
        }
        content = [signed] * bool(thinking) + [{"type": "text", "text": text}] * bool(text)
        content += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls
        ]
        return [{"role": "assistant", "content": content}]
    if dialect == "gemini":
        parts = [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in calls]
        for part in parts[:1]:
            part["thoughtSignature"] = base64.b64encode(GEMINI_SIGNATURE).decode()
        thought = [{"text": thinking, "thought": True}] * bool(thinking)
        return [{"role": "model", "parts": thought + [{"text": text}] * bool(text) + parts}]
    if dialect == "bedrock":
        signed = {"text": thinking, "signature": signature(thinking, *request) if thinking else ""}
        content = [{"reasoningContent": {"reasoningText": signed}}] * bool(thinking)
        content += [{"text": text}] * bool(text)
        content += [
            {"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in calls
        ]
        return [{"role": "assistant", "content": content}]
    number = next(_numbers)
    suffix = f"_r{number}" if thinking else ""
    summary = [{"type": "summary_text", "text": thinking}]
    items = [
        {
            "type": "reasoning",
            "id": f"rs_{number}",
            "summary": summary,
            "encrypted_content": f"sealed{number}",
        }
    ] * bool(thinking)
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items.append(
            {
                "type": "message",
                "id": f"msg{number}{suffix}",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        )
    return items + [
        {
            "type": "function_call",
            "id": f"fc{number}x{i}{suffix}",
            "call_id": c.id,
            "name": c.name,
            "arguments": json.dumps(c.arguments),
        }
        for i, c in enumerate(calls)
    ]


def results(mode, outputs):
    """`outputs` maps call ids to text."""
    dialect = MODES[mode].dialect
    if dialect == "openai":
        return [{"role": "tool", "tool_call_id": i, "content": text} for i, text in outputs.items()]
    if dialect == "responses":
        return [
            {"type": "function_call_output", "call_id": i, "output": t} for i, t in outputs.items()
        ]
    if dialect == "gemini":
        answers = [
            {"id": i, "name": _names.get(i, "run"), "response": {"output": text}}
            for i, text in outputs.items()
        ]
        return [{"role": "user", "parts": [{"functionResponse": a} for a in answers]}] * bool(
            answers
        )
    if dialect == "bedrock":
        answers = [{"toolUseId": i, "content": [{"text": text}]} for i, text in outputs.items()]
        return [user([{"toolResult": answer} for answer in answers])] * bool(answers)
    blocks = [{"type": "tool_result", "tool_use_id": i, "content": t} for i, t in outputs.items()]
    return [user(blocks)] if blocks else []


def step(dialect, output, name="run", **arguments):
    made = call(name, **arguments)
    return reply(dialect, calls=[made]) + results(dialect, {made.id: output})


def document(text, title=None):
    source = {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "document", "source": source, "title": title, "citations": {"enabled": True}}


def citing(request):
    """Anthropic's text block that quotes the opening of each text document in the request."""
    shown = [block for m in request for block in blocks(m) if block["type"] == "document"]
    citations = [
        {
            "type": "char_location",
            "cited_text": each["source"]["data"][:20],
            "document_index": number,
            "document_title": each["title"],
            "start_char_index": 0,
            "end_char_index": 20,
        }
        for number, each in enumerate(shown)
    ]
    return {"type": "text", "text": "So it says.", **({"citations": citations} if shown else {})}


def png(width, height, size=0):
    """Enough of a PNG to be measured, with `size` bytes of noise."""
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", width, height)
    return header + random.Random(size).randbytes(40 + size)


def filler(tokens, seed=0):
    """Lines of about ten tokens that share no rare word with any test's question."""
    return "".join(
        f"row {seed} {line} holds the usual quiet value\n" for line in range(tokens // 10)
    )
