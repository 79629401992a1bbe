"""A conversation as its host sent it: the messages, and the request that each reply answered.

The importers keep only what was said. A bill needs all that was sent, reasoning and the host's own
messages included, with the usage that the provider reported.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from library_of_context.dialects import DialectName
from library_of_context.dialects.usage import Usage
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.plain import Json


class Call(NamedTuple):
    """One request to the model."""

    id: str  # a resumed or forked session copies earlier calls, under the same ids
    at: float
    model: str | None
    usage: Usage
    branch: list[int]  # of messages, by index. Later calls share it, so it may have grown since.
    length: int  # the request held so many of those
    ends_turn: bool = False  # its reply called no tool


@dataclass
class Conversation:
    host: str
    session_id: str
    dialect: DialectName
    is_subagent: bool = False
    messages: list[Json] = field(default_factory=list)
    branch: list[int] = field(default_factory=list)  # what the host would send now
    calls: list[Call] = field(default_factory=list)
    at: float = 0.0  # of the latest record that led to a request

    def add(self, message: Json) -> None:
        self.branch.append(len(self.messages))
        self.messages.append(message)

    def keep_only(self, length: int) -> None:
        """After a rewind or a compaction. Earlier calls keep the branch that they had."""
        self.branch = self.branch[:length]


def time_of(record: Json) -> float | None:
    when = iso_time(record.get("timestamp"))
    return datetime.fromisoformat(when).timestamp() if when else None
