"""The baseline that blanks old tool output, after Lindenbauer et al. (arXiv 2508.21433).

It sends no thinking, and appends until the budget is full so that the cache holds. It then blanks
the oldest steps, and if that is not enough it drops them, keeping what the user said.
"""

import json
from typing import Any

from bench import tokens
from bench.validity import without
from tests.support.rules import THINKING

NAME = "Masking"
_BLANK = "[cleared]"
_AFTER_CUT = 0.6  # of the budget
_KEPT_CHARS = 120  # a shorter argument, such as a path, is not blanked


def _short(arguments: dict[str, Any]) -> dict[str, Any]:
    return {k: v if len(tokens.text(v)) < _KEPT_CHARS else _BLANK for k, v in arguments.items()}


def _masked(message: Any) -> Any:
    if message["role"] == "tool":
        return message | {"content": _BLANK}
    masked = message | {"content": [dict(block) for block in message["content"]]}
    for block in masked["content"]:
        if block["type"] == "tool_result":
            block["content"] = _BLANK
        elif block["type"] == "tool_use":
            block["input"] = _short(block["input"])
    if message.get("tool_calls"):
        masked["tool_calls"] = [dict(call) for call in message["tool_calls"]]
        for call in masked["tool_calls"]:
            arguments = json.dumps(_short(json.loads(call["function"]["arguments"])))
            call["function"] = call["function"] | {"arguments": arguments}
    return masked


class Masking:
    def __init__(self, budget: int) -> None:
        self._budget, self._seen = budget, 0
        self._sent: list[Any] = []

    def __call__(self, history: list[Any]) -> list[Any]:
        new = (without(message, *THINKING) for message in history[self._seen :])
        self._sent += (m for m in new if m["content"] or m.get("tool_calls") or m["role"] == "tool")
        self._seen = len(history)
        if tokens.size(self._sent) > self._budget:
            self._cut()
        return list(self._sent)

    def _cut(self) -> None:
        sent, target = self._sent, _AFTER_CUT * self._budget
        replies = [place for place, message in enumerate(sent) if message["role"] == "assistant"]
        newest = replies[-1] if replies else len(sent)
        for place in range(newest):
            if tokens.size(sent) <= target:
                return
            sent[place] = _masked(sent[place])
        if tokens.size(sent) > self._budget:
            while tokens.size(sent) > target and self._drop_oldest_step():
                pass
        if tokens.size(sent) > self._budget:
            sent[:] = map(_masked, sent)

    def _drop_oldest_step(self) -> bool:
        sent = self._sent
        replies = [place for place, message in enumerate(sent) if message["role"] == "assistant"]
        if len(replies) < 2:
            return False
        answers = (without(m, "tool_result") for m in sent[replies[0] : replies[1]])
        sent[replies[0] : replies[1]] = [m for m in answers if m["role"] == "user" and m["content"]]
        return True
