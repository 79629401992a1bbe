"""Would a provider take this request? The rules are the tests' own, not the product's."""

from typing import Any

from bench import tokens
from tests.support import rules


def without(message: Any, *kinds: str) -> Any:
    """The message as blocks, less those kinds and its cache markers, which are free to move."""
    kept = [
        {key: value for key, value in block.items() if key != "cache_control"}
        for block in (rules.blocks(message) if message.get("content") else [])
        if block["type"] not in kinds
    ]
    return {**message, "content": kept}


def _is_request(message: Any) -> bool:
    return message["role"] == "user" and all(
        block["type"] != "tool_result" for block in rules.blocks(message)
    )


class Provider:
    """Sees one agent's requests in order, and remembers what each thinking block was signed for."""

    def __init__(self, dialect: str, budget: int) -> None:
        self._dialect, self._budget = dialect, budget
        self._signed: dict[str, tuple[str, list[Any]]] = {}

    def faults(self, history: list[Any], request: list[Any], reply: Any) -> set[str]:
        found, plain = set(), [without(m, *rules.THINKING) for m in request]
        if tokens.size(request) > self._budget:
            found.add("Over budget")
        task = rules.blocks(next(filter(_is_request, reversed(history))))[-1]
        if tokens.text(task)[:200].strip() not in tokens.text(request):
            found.add("Task lost")
        try:
            if self._dialect == "openai":
                rules.check_openai(request)
            else:
                rules.check_anthropic(request, signed=False)
                self._check_thinking(request, plain)
        except rules.RefusedError:
            found.add("Refused")
        for block in self._thinking(reply):
            self._signed[block["signature"]] = block["thinking"], plain
        return found

    def _thinking(self, message: Any) -> list[Any]:
        blocks = rules.blocks(message) if self._dialect == "anthropic" else []
        return [block for block in blocks if block["type"] == "thinking"]

    def _check_thinking(self, request: list[Any], plain: list[Any]) -> None:
        for place, message in enumerate(request):
            for block in self._thinking(message):
                thought, before = self._signed.get(block["signature"], ("", []))
                same = thought == block["thinking"] and before == plain[:place]
                rules.require(same, "thinking whose text or prefix has changed")
