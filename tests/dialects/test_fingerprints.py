"""A message that version 1.0.0 stored must be recognised when a host resends it."""

import pytest

from library_of_context.dialects import DIALECTS
from library_of_context.model.parts import fingerprint

# Messages in which we now read more than 1.0.0 did, with the fingerprints that it gave them.
STORED = [
    (
        "openai",
        {
            "role": "user",
            "content": [{"type": "video_url", "video_url": {"url": "data:video/webm;base64,AAAA"}}],
        },
        4380268894787873523,
    ),
    (
        "openai",
        {"role": "user", "content": "Look.", "images": ["iVBORw0KGgo" + "A" * 80]},
        3921760819084951717,
    ),
    ("openai", {"role": "tool", "tool_name": "run", "content": "ok"}, -2885552982723521108),
    (
        "openai",
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                {"type": "text", "text": "Yes."},
            ],
        },
        -6153863634450300507,
    ),
    (
        "anthropic",
        {
            "role": "user",
            "content": [
                {
                    "type": "search_result",
                    "source": "s",
                    "title": "t",
                    "content": [{"type": "text", "text": "Found."}],
                }
            ],
        },
        6510936133668502514,
    ),
    (
        "responses",
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [{"type": "function", "name": "run"}],
        },
        -4881334255666693829,
    ),
    (
        "responses",
        {
            "type": "agent_message",
            "author": "/root",
            "recipient": "/root/a",
            "content": [{"type": "input_text", "text": "Count."}],
        },
        8605588980464000981,
    ),
    (
        "responses",
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        5083936616089128400,
    ),
    (
        "responses",
        {"type": "local_shell_call_output", "call_id": "c", "output": "a.txt"},
        6488833933430638407,
    ),
    (
        "responses",
        {
            "type": "shell_call_output",
            "call_id": "c",
            "output": [{"stdout": "a.txt", "stderr": ""}],
        },
        -2057982192008602858,
    ),
]


@pytest.mark.parametrize(("name", "message", "stored"), STORED)
def test_a_fingerprint_is_as_it_was(name, message, stored):
    for dialect in DIALECTS.values():
        assert dialect.name != name or fingerprint(*dialect.read(message)) == stored
