"""Every type of item and block in the installed SDKs is one that a dialect knows.

A failure here means that a provider has added a type. Decide whether it carries state, and add it
to its dialect. Until then it is kept as an unknown item.
"""

import collections.abc
import os
import types
import typing

import pydantic
import pytest
import typing_extensions

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import botocore.loaders
from anthropic import types as anthropic_types
from anthropic.types import beta as anthropic_beta
from google.genai import types as gemini_types
from openai.types import beta as openai_beta
from openai.types import chat, responses

from library_of_context.dialects import DIALECTS
from library_of_context.model.counting import Counter

WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def fields_of(kind):
    """The type of each field, and whether it is required."""
    if typing_extensions.is_typeddict(kind):
        hints = typing_extensions.get_type_hints(kind, include_extras=True)
        required = typing_extensions.Required
        return {name: (hint, typing.get_origin(hint) is required) for name, hint in hints.items()}
    return {name: (f.annotation, f.is_required()) for name, f in kind.model_fields.items()}


def examples(kind, depth=0):
    """A smallest value for each member of a union, and for each kind of block in a list."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return examples(kind.__value__, depth)
    if origin in WRAPPERS:
        return examples(arguments[0], depth)
    if origin in (typing.Union, types.UnionType):
        members = [each for each in arguments if each is not type(None)]
        return [value for member in members for value in examples(member, depth)]
    if origin in (typing.Literal, typing_extensions.Literal):
        return [arguments[0]]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return [[value] for value in examples(arguments[0], depth)]
    is_model = isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)
    if not (typing_extensions.is_typeddict(kind) or is_model):
        return [{str: "text", int: 1, float: 1.0, bool: True}.get(kind, {})]
    options = {
        name: examples(hint, depth + 1)
        for name, (hint, required) in fields_of(kind).items()
        if required or name == "type" or (name == "content" and depth < 2)
    }
    smallest = {name: values[0] for name, values in options.items()}
    varied = [name for name in ("content", "output", "source") if name in options and depth < 2]
    return [smallest] + [smallest | {name: value} for name in varied for value in options[name][1:]]


def anthropic_messages():
    blocks = anthropic_types.ContentBlockParam, anthropic_beta.BetaContentBlockParam
    for block in (block for union in blocks for block in examples(union)):
        role = "assistant" if block["type"] == "tool_use" else "user"
        yield {"role": role, "content": [block]}


def responses_items():
    unions = responses.ResponseInputItemParam, responses.ResponseOutputItem
    unions += openai_beta.BetaResponseInputItemParam, openai_beta.BetaResponseOutputItem
    return (item for union in unions for item in examples(union))


def gemini_contents():
    for name, field in gemini_types.Part.model_fields.items():
        for spelling in name, field.alias:
            value = "text" if name in ("text", "thought_signature") else {"name": "run"}
            role = "model" if name == "function_call" else "user"
            yield {"role": role, "parts": [{spelling: value}]}


def bedrock_messages():
    shapes = botocore.loaders.Loader().load_service_model("bedrock-runtime", "service-2")["shapes"]

    def smallest(name):
        shape = shapes[name]
        if shape["type"] == "list":
            return [smallest(shape["member"]["shape"])]
        if shape["type"] != "structure":
            return "text"
        needed = list(shape["members"])[:1] if shape.get("union") else shape.get("required", ())
        return {field: smallest(shape["members"][field]["shape"]) for field in needed}

    for name, member in shapes["ContentBlock"]["members"].items():
        role = "assistant" if name == "toolUse" else "user"
        yield {"role": role, "content": [{name: smallest(member["shape"])}]}
    for name, member in shapes["ToolResultContentBlock"]["members"].items():
        result = {"toolUseId": "a", "content": [{name: smallest(member["shape"])}]}
        yield {"role": "user", "content": [{"toolResult": result}]}


MESSAGES = {
    "openai": lambda: examples(chat.ChatCompletionMessageParam),
    "anthropic": anthropic_messages,
    "responses": responses_items,
    "gemini": gemini_contents,
    "bedrock": bedrock_messages,
}


@pytest.mark.parametrize("name", MESSAGES)
def test_each_type_of_the_official_sdk_is_accepted_and_known(name):
    dialect, count, unknown = DIALECTS[name], Counter("chars", len), set()
    messages = list(MESSAGES[name]())
    assert len(messages) > 12
    for message in messages:
        unknown |= {state.kind for state in dialect.carried_state(message).states}
        assert dialect.tokens(message, count) > 0
        dialect.read(dialect.skeleton(message))
    assert unknown <= {""}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("openai", {"role": "user", "content": [{"type": "hologram"}]}),
        ("anthropic", {"role": "user", "content": [{"type": "hologram"}]}),
        ("responses", {"type": "hologram"}),
        ("responses", {"type": "hologram_output", "output": "text"}),
        ("gemini", {"role": "user", "parts": [{"hologram": {}}]}),
        ("bedrock", {"role": "user", "content": [{"hologram": {}}]}),
    ],
)
def test_a_new_type_would_be_noticed(name, message):
    (state,) = DIALECTS[name].carried_state(message).states
    assert state.reason == "unknown item" and state.kind.startswith("hologram")
