"""The providers' prompt caches, as their guides describe them."""

import hashlib
import json

LOOK_BACK = 20  # blocks from each marker, itself included
LEAST_TOKENS = 512


def _blocks(seen):
    """Each block in the order that the model reads them, and whether it carries a marker."""
    system = seen.system or []
    system = system.get("parts") if isinstance(system, dict) else system
    holders = [seen.tools or [], system]
    holders += [m.get("content") or m.get("parts") or [m] for m in seen.messages]
    found = []
    for content in holders:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if "cachePoint" in block:
                found[-1][1] = True
            else:
                bare = {key: value for key, value in block.items() if key != "cache_control"}
                found.append([json.dumps(bare, sort_keys=True), "cache_control" in block])
    found[-1][1] |= "cache_control" in seen.body
    return found


class Cache:
    def __init__(self):
        self._entries = set()

    def use(self, seen):
        """The tokens read and the tokens written. Anthropic and Bedrock cache only at markers."""
        blocks, running = _blocks(seen), hashlib.sha256()
        total, chars, prefixes = sum(len(text) for text, _ in blocks), 0, []
        for text, _ in blocks:
            running.update(text.encode())
            chars += len(text)
            prefixes.append((seen.tokens * chars // total, running.digest()))
        automatic = seen.dialect not in ("anthropic", "bedrock")
        marks = [at for at, (_, marked) in enumerate(blocks) if marked or automatic]
        reach = {at - back for at in marks for back in range(min(LOOK_BACK, at + 1))}
        read = max((prefixes[at][0] for at in reach if prefixes[at][1] in self._entries), default=0)
        written = [prefixes[at] for at in marks if prefixes[at][0] >= LEAST_TOKENS]
        self._entries.update(entry for _, entry in written)
        return read, max(0, written[-1][0] - read) if written and not automatic else 0
