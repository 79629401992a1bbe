"""Find the records of a transcript that the user has rewound.

Claude Code and Codex only ever append, so a rewind shows after the turns that it takes back. Their
functions read a whole file, before its messages are read, and return the places of those records.
"""

from library_of_context.dialects.blocks import inner
from library_of_context.integrations.importers import claude_code, codex
from library_of_context.integrations.importers.found import Records


def branch_to(name: str, parents: dict[str, str]) -> dict[str, None]:
    """In an exported tree of messages, those that lead from the root to this one, in order."""
    branch: dict[str, None] = {}
    while name in parents and name not in branch:
        branch[name] = None
        name = parents[name]
    return dict.fromkeys(reversed(branch))


def _is_claude_code_prompt(record: dict[str, object]) -> bool:
    if record.get("type") != "user" or record.get("isMeta") or record.get("isCompactSummary"):
        return False
    said = claude_code.entries("user", inner(record, "message", "content"))
    return any(inner(entry.message["content"][0], "text") for entry in said)


def of_claude_code(records: Records) -> set[str]:
    """Records form a tree. After a rewind, the next prompt has the same parent as an earlier one.

    Of such prompts, the one whose branch was written to last is kept. No other fork counts: the
    results of parallel calls also branch off.
    """
    places: dict[str, str] = {}  # by uuid, in the file's order, so a parent is before its child
    parents: dict[str, str] = {}
    prompts: set[str] = set()
    for place, record in records:
        match record:
            case {"uuid": str(uuid)} if isinstance(record, dict) and uuid not in places:
                # A compaction starts a new chain, and names the end of the old one apart.
                parent = record.get("parentUuid") or record.get("logicalParentUuid")
                if isinstance(parent, str) and parent in places:
                    parents[uuid] = parent
                    if _is_claude_code_prompt(record):
                        prompts.add(uuid)
                places[uuid] = place

    kept: dict[str, str] = {}  # for each parent of prompts, the one that is kept
    visited: set[str] = set()
    for uuid in reversed(places):
        while uuid in parents and uuid not in visited:
            visited.add(uuid)
            if uuid in prompts:
                kept.setdefault(parents[uuid], uuid)
            uuid = parents[uuid]

    rewound: set[str] = set()
    for uuid, parent in parents.items():
        if parent in rewound or (uuid in prompts and kept[parent] != uuid):
            rewound.add(uuid)
    return {places[uuid] for uuid in rewound}


def _is_codex_prompt(item: object) -> bool:
    return any(e.message.get("role") == "user" for e in codex.entries(item))


def of_codex(records: Records) -> set[str]:
    """A `thread_rolled_back` event says how many of the user's latest turns were taken back."""
    turns: list[list[str]] = []
    rewound: set[str] = set()
    for place, record in records:
        match record:
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(count)}}:
                for _ in range(min(count, len(turns))):
                    rewound.update(turns.pop())
            case {"type": "response_item", "payload": item}:
                if _is_codex_prompt(item):
                    turns.append([])
                if turns:
                    turns[-1].append(place)
    return rewound
