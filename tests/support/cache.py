"""The providers' prompt caches and bills, as their guides describe them."""

import hashlib
import json
import time
from typing import NamedTuple

LOOK_BACK = 20  # blocks from each marker, itself included
LEAST_TOKENS = 512
SHORT_SECONDS, LONG_SECONDS, OPENAI_SECONDS = 300, 3600, 1800  # each use renews an entry
MARKED = ("anthropic", "bedrock")


def _blocks(seen):
    """Each block in the order that the model reads them, and its marker or None."""
    system = seen.system or []
    system = system.get("parts") if isinstance(system, dict) else system
    holders = [seen.tools or [], system]
    holders += [m.get("content") or m.get("parts") or [m] for m in seen.messages]
    found = []
    for content in holders:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if "cachePoint" in block:
                found[-1][1] = block["cachePoint"]
            else:
                bare = {key: value for key, value in block.items() if key != "cache_control"}
                found.append([json.dumps(bare, sort_keys=True), block.get("cache_control")])
    found[-1][1] = found[-1][1] or seen.body.get("cache_control")
    return found


def _life(marker, seen):
    if seen.dialect not in MARKED:
        return OPENAI_SECONDS
    return LONG_SECONDS if (marker or {}).get("ttl") == "1h" else SHORT_SECONDS


class Cache:
    def __init__(self):
        self._entries = {}  # when each was last used, and its life

    def expire(self):
        self._entries.clear()

    def use(self, seen):
        """The tokens read, those written, and how many of those are written for an hour.

        Anthropic and Bedrock cache only at markers. Each model has a cache of its own.
        """
        blocks, running = _blocks(seen), hashlib.sha256(str(seen.body.get("model")).encode())
        total, chars, sizes, digests = sum(len(text) for text, _ in blocks), 0, [], []
        for text, _ in blocks:
            running.update(text.encode())
            chars += len(text)
            sizes.append(seen.tokens * chars // total)
            digests.append(running.digest())
        now, automatic = time.time(), seen.dialect not in MARKED
        alive = {key: life for key, (used, life) in self._entries.items() if now <= used + life}
        marks = [at for at, (_, marker) in enumerate(blocks) if marker or automatic]
        reach = {at - back for at in marks for back in range(min(LOOK_BACK, at + 1))}
        hits = [at for at in reach if digests[at] in alive]
        lives = {at: _life(blocks[at][1], seen) for at in marks if sizes[at] >= LEAST_TOKENS}
        self._entries |= {digests[at]: (now, life) for at, life in lives.items()}
        self._entries |= {digests[at]: (now, alive[digests[at]]) for at in hits}
        read = max((sizes[at] for at in hits), default=0)
        if automatic and not prices_of(seen).write:
            return read, 0, 0
        for_an_hour = [at for at, life in lives.items() if life == LONG_SECONDS]
        written = (max([read, *(sizes[at] for at in some)]) - read for some in (lives, for_an_hour))
        return read, *written


class Prices(NamedTuple):
    """US dollars for a million tokens. With no price for a write, it costs as other input."""

    input: float = 0
    output: float = 0
    read: float = 0
    write: float = 0
    write_1h: float = 0


# The list prices of the models that the tests and the real hosts call.
PRICES = {
    "claude-haiku-4-5": Prices(1, 5, 0.1, 1.25, 2),
    "claude-opus-5-5": Prices(4, 20, 0.2, 5, 8),
    "claude-opus-5-6": Prices(4, 20, 0.2, 5, 8),
    "gpt-6.3-astra": Prices(8, 40, 0.4, 10),
}


def prices_of(seen):
    model = str(seen.body.get("model"))
    return next((PRICES[name] for name in PRICES if model.startswith(name)), Prices())


def dollars(seen):
    price, short = prices_of(seen), seen.written - seen.written_1h
    plain = price.input * (seen.tokens - seen.cached - seen.written) + price.output * seen.output
    cached = price.read * seen.cached + price.write * short + price.write_1h * seen.written_1h
    return (plain + cached) / 1e6
