"""What the library should hold and show, in lists and sets.

Every text has a word of its own, its *mark*, by which it is found wherever it turns up.
"""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_numbers = itertools.count()


def new_mark() -> str:
    return f"mark{next(_numbers)}x"


def marks_in(value: object) -> set[str]:
    return set(re.findall(r"mark\d+x", str(value)))


@dataclass(eq=False)
class Turn:
    chat: "Chat"
    question: str  # its mark
    answer: str | None = None  # the whole reply, or else a piece of one
    is_answered: bool = False
    replies: int = 0  # whole ones, regenerated or not
    every_answer: list[str] = field(default_factory=list)
    is_hidden: bool = False

    @property
    def id(self) -> str:
        """Ids outlive an erasure, so it holds no mark."""
        return self.question.replace("mark", "turn")

    @property
    def marks(self) -> list[str]:
        return [self.question, *self.every_answer]


@dataclass(eq=False)
class Chat:
    user: str
    session_id: str
    is_private: bool = False
    turns: list[Turn] = field(default_factory=list)  # on the branch
    rewound: list[Turn] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)
    # An agent's chat has a transcript in place of turns. What its tools returned stays in it.
    transcript: list[dict] = field(default_factory=list)


@dataclass(eq=False)
class Person:
    notes: dict[str, list[str]] = field(default_factory=dict)  # by key; the last one holds
    hidden_notes: set[str] = field(default_factory=set)
    documents: list[str] = field(default_factory=list)


class Model:
    def __init__(self, chats: Iterable[Chat]) -> None:
        self.chats = [*chats]
        self.people = {chat.user: Person() for chat in self.chats}
        self.public: set[str] = set()  # the project's documents, and what was promoted
        self.erased: set[str] = set()  # and replies that must never be stored

    def on_branch(self, turn: Turn) -> bool:
        return turn in turn.chat.turns and turn.question not in self.erased

    def conversation(self, chat: Chat) -> list[str]:
        said = (mark for turn in chat.turns for mark in (turn.question, turn.answer))
        return [mark for mark in said if mark and mark not in self.erased]

    def notes(self, user: str) -> set[str]:
        """Those that are in every prompt."""
        person = self.people[user]
        return {marks[-1] for key, marks in person.notes.items() if key not in person.hidden_notes}

    def memories(self, user: str) -> list[Turn]:
        shared = (chat for chat in self.chats if chat.user == user and not chat.is_private)
        return [turn for chat in shared for turn in chat.turns if not turn.is_hidden]

    def may_show(self, chat: Chat) -> set[str]:
        person = self.people[chat.user]
        shown = {*self.conversation(chat), *chat.documents, *marks_in(chat.transcript)}
        shown |= {m for turn in self.memories(chat.user) for m in (turn.question, turn.answer) if m}
        calls = (c.transcript for c in self.chats if c.user == chat.user)
        written = marks_in([m for transcript in calls for m in transcript if m["role"] != "tool"])
        return {
            *shown,
            *written,
            *self.notes(chat.user),
            *person.documents,
            *self.public,
        } - self.erased

    def owned_by(self, user: str) -> set[str]:
        person, chats = self.people[user], [chat for chat in self.chats if chat.user == user]
        notes = (mark for marks in person.notes.values() for mark in marks)
        return {*notes, *person.documents, *(m for chat in chats for m in self.stored_in(chat))}

    def stored_in(self, chat: Chat) -> list[str]:
        turns = (*chat.turns, *chat.rewound)
        return [*chat.documents, *(mark for turn in turns for mark in turn.marks)]

    def ask_again(self, turn: Turn) -> None:
        turn.answer, turn.is_answered = None, False
        turn.chat.turns.remove(turn)
        turn.chat.turns.append(turn)

    def rewind(self, chat: Chat, place: int) -> None:
        chat.rewound += chat.turns[place:]
        del chat.turns[place:]

    def answer(self, turn: Turn, replies_before: int, mark: str, *, is_whole: bool) -> None:
        """Of an attempt that began when the turn had had so many replies. The first one stands."""
        if turn.question in self.erased or turn.replies > replies_before:
            self.erased.add(mark)
            return
        turn.every_answer.append(mark)
        turn.answer, turn.is_answered = mark, is_whole
        turn.replies += is_whole

    def erase_chat(self, chat: Chat) -> None:
        self.erased.update(self.stored_in(chat))
        chat.turns, chat.rewound, chat.documents, chat.transcript = [], [], [], []

    def erase_user(self, user: str) -> None:
        self.erased |= self.owned_by(user)
        self.people[user] = Person()
        for chat in self.chats:
            if chat.user == user:
                self.erase_chat(chat)
