"""Any JSON at all, shaped more or less like messages, is governed or refused; it never crashes."""

import itertools

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from library_of_context import dialects
from library_of_context.model.counting import Counter
from library_of_context.model.errors import InputError
from library_of_context.model.parts import READABLE, replaced
from tests.dialects.test_sdk_types import MESSAGES
from tests.support.dialogue import DIALECTS, filler

WORDS = st.sampled_from(
    """user assistant system developer tool function text tool_use tool_result thinking document
    image image_url input_text output_text message reasoning function_call function_call_output
    custom_tool_call shell_call_output base64 a b {} {"a":1} data:,AAAA""".split()  # noqa: SIM905
)
KEYS = st.sampled_from(
    """role type content text id call_id tool_call_id tool_use_id name input arguments output source
    data function custom tool_calls function_call signature cache_control
    encrypted_content""".split()  # noqa: SIM905
)
LEAVES = WORDS | st.sampled_from([None, True, 0, 10**30, 1.5, "", " ", "\ud83e", filler(900)])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
ANY = st.dictionaries(KEYS, VALUES, max_size=2)
NAMED = {
    "id": WORDS,
    "call_id": WORDS,
    "tool_use_id": WORDS,
    "name": WORDS,
    "text": LEAVES.map(str),
}
BLOCKS = st.builds(
    dict.__or__,
    st.fixed_dictionaries(
        {"type": WORDS, **NAMED},
        optional={
            "input": VALUES,
            "content": VALUES,
            "source": VALUES,
            "output": VALUES,
            "arguments": VALUES,
        },
    ),
    ANY,
)
CALLS = st.lists(st.fixed_dictionaries({"id": WORDS, "function": BLOCKS}), max_size=2)
ROLES = st.sampled_from(["user", "assistant", "user", "assistant", "tool", "system"])
TURNS = st.fixed_dictionaries(
    {"role": ROLES, "content": LEAVES | st.lists(BLOCKS, max_size=3)},
    optional={"tool_calls": CALLS},
)
_names = itertools.count()


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=settings.default.max_examples // 2)
@given(
    messages=st.lists(TURNS | st.builds(dict.__or__, TURNS, ANY) | BLOCKS, min_size=1, max_size=4)
)
@example(messages=[{"type": "hologram", "role": "tool"}])
def test_odd_messages_are_governed_or_clearly_refused(library, dialect, messages):
    thread = library.open_context_governor(f"t{next(_names)}", token_budget=600)
    thread.protect("A rule.")
    try:
        prompt = thread.govern(messages, dialect=dialect)
        for name in prompt.recent_event_ids:
            assert thread.forget(name)
        thread.govern(messages, dialect=dialect)
    except ValueError as error:
        assert "dialect" in str(error) or "budget" in str(error)
    else:
        assert prompt.token_count <= 600


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(child, (*path, step))


@pytest.mark.parametrize("name", MESSAGES)
def test_any_wrong_value_in_any_type_of_message_is_handled_or_clearly_refused(name):
    dialect, count = dialects.DIALECTS[name], Counter("chars", len)
    for sample in MESSAGES[name]():
        for path, wrong in itertools.product([*places(sample)][1:], (None, 7, "", [7], [{}], {})):
            message = replaced(sample, path, wrong)
            try:
                dialect.read(message)
            except InputError:
                continue
            dialect.carried_state(message)
            dialect.read(dialect.skeleton(message))
            dialect.keep_cache_markers([dialect.message("user", "Go.")], [message])
            if tidy := dialect.tidy(message):
                dialect.tokens(tidy, count)
                dialect.without_reasoning([tidy])
                list(dialect.with_valid_citations([tidy, tidy], 0))
                dialect.bridge(tidy, tidy, "Gap.")
                for _, paired in dialect.pair([tidy]):
                    dialect.read(paired)
                for part in dialect.read(tidy)[1]:
                    if part.kind in (*READABLE, "media"):
                        dialect.read(dialect.rewritten(tidy, part, "Less."))
