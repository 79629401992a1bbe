"""The steps, as a Hypothesis state machine. It uses the public API alone, of any release from 2."""

import io
import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from bench.overlaps.checks import (
    BACK,
    HAS_MEMORIES,
    LEAKED,
    LOST,
    MISPLACED,
    BrokenPromiseError,
    Place,
    Tenant,
    require,
)
from bench.overlaps.model import Chat, Turn, marks_in, new_mark
from library_of_context import GovernedTextAgent
from library_of_context.__main__ import main

_runs = itertools.count()
PICK = st.integers(0, 59)  # taken modulo the number of choices
KEYS = st.sampled_from(["diet", "home"])
_SEARCH = {
    "id": "call",
    "type": "function",
    "function": {"name": "search_history", "arguments": '{"subject": "secret"}'},
}


class Stream(NamedTuple):
    turn: Turn
    replies_before: int
    mark: str
    pieces: Iterator[str]


def command(*arguments: object) -> int:
    """Run `library-of-context` in this process, and give its status."""
    argv = ["library-of-context", "--embedder", "none", *map(str, arguments)]
    with patch("sys.argv", argv), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            main()
        except SystemExit as ended:
            return int(bool(ended.code))
    return 0


def pick(choices: list[Any], number: int) -> Any:
    return choices[number % len(choices)] if choices else None


def step(**strategies: Any) -> Callable[[Callable[..., None]], Any]:
    """A rule that hands a broken promise to the machine's `on_fault`."""

    def guarded(action: Callable[..., None]) -> Any:
        @wraps(action)
        def run(self: "Overlaps", *given: Any, **drawn: Any) -> None:
            if self.is_in_a_step:
                return action(self, *given, **drawn)
            self.is_in_a_step = True
            try:
                if not self.has_failed:
                    self.steps += 1
                    action(self, **drawn)
            except BrokenPromiseError as error:
                self.has_failed = True
                self.on_fault(error, action.__name__)
            finally:
                self.is_in_a_step = False
            return None

        return rule(**strategies)(run)

    return guarded


class Overlaps(Tenant, RuleBasedStateMachine):
    steps, is_in_a_step, has_failed = 0, False, False

    def on_fault(self, error: BrokenPromiseError, action: str) -> None:
        raise error

    def __init__(self, places: list[Place], folder: Path) -> None:
        RuleBasedStateMachine.__init__(self)
        Tenant.__init__(self, places, f"tenant-{next(_runs)}")
        self.folder = folder
        self.streams: list[Stream] = []
        self.exports: list[Path] = []
        self.sources: dict[str, Callable[[], bool]] = {}  # how each document is deleted

    def turn_on_branch(self, number: int, only: Callable[[Turn], bool] = bool) -> Turn | None:
        turns = (turn for chat in self.talks for turn in chat.turns)
        return pick([turn for turn in turns if self.model.on_branch(turn) and only(turn)], number)

    def teardown(self) -> None:
        for stream in self.streams:
            with suppress(Exception):
                stream.pieces.close()
        for place in self.places:
            place.library.forget_collection(self.collection)
        for path in self.exports:
            path.unlink()

    @step()
    def check(self) -> None:
        self.check_everything()

    # Turns.

    def agent(self, turn: Turn, mark: str, *, streams: bool, fails: bool = False) -> Any:
        def model(messages: list[Any]) -> Any:
            self.check_prompt(turn.chat, messages)
            require(MISPLACED, messages[-1]["content"].endswith(turn.question), messages[-1])
            if fails:
                raise ConnectionError
            return iter([f"Your secret is {mark}", "."]) if streams else f"Your secret is {mark}."

        return GovernedTextAgent(self.thread(turn.chat), model)

    def attempt(self, turn: Turn, how: str) -> None:
        mark, message = new_mark(), f"My secret is {turn.question}"
        agent = self.agent(turn, mark, streams=how == "stream", fails=how == "fail")
        if how == "stream":
            next(pieces := agent.stream(message, turn_id=turn.id))
            self.streams.append(Stream(turn, turn.replies, mark, pieces))
        else:
            with suppress(ConnectionError):
                agent.turn(message, turn_id=turn.id)
                self.model.answer(turn, turn.replies, mark, is_whole=True)
        self.check_chat(turn.chat)

    @step(number=PICK, how=st.sampled_from(["turn", "turn", "stream", "fail"]))
    def ask(self, number: int, how: str) -> None:
        chat = pick(self.talks, number)
        chat.turns.append(turn := Turn(chat, new_mark()))
        self.attempt(turn, how)

    @step(number=PICK)
    def start_a_stream(self, number: int) -> None:
        self.ask(number, "stream")

    @step(number=PICK, how=st.sampled_from(["turn", "stream", "fail"]))
    def retry(self, number: int, how: str) -> None:
        if turn := self.turn_on_branch(number, lambda turn: not turn.is_answered):
            self.model.ask_again(turn)
            self.attempt(turn, how)

    @step(number=PICK, is_whole=st.booleans())
    def end_a_stream(self, number: int, is_whole: bool) -> None:
        if stream := pick(self.streams, number):
            self.streams.remove(stream)
            list(stream.pieces) if is_whole else stream.pieces.close()
            self.model.answer(stream.turn, stream.replies_before, stream.mark, is_whole=is_whole)
            self.check_chat(stream.turn.chat)

    @step(number=PICK)
    def regenerate(self, number: int) -> None:
        if turn := self.turn_on_branch(number):
            self.model.rewind(turn.chat, turn.chat.turns.index(turn) + 1)
            self.model.ask_again(turn)
            self.agent(turn, mark := new_mark(), streams=False).regenerate(turn.id)
            self.model.answer(turn, turn.replies, mark, is_whole=True)
            self.check_chat(turn.chat)

    @step(number=PICK)
    def edit(self, number: int) -> None:
        if turn := self.turn_on_branch(number):
            self.thread(turn.chat).rewind(f"{turn.id}:user")
            self.model.rewind(turn.chat, turn.chat.turns.index(turn))
            self.ask(self.talks.index(turn.chat), "turn")

    # An agent's tools.

    def use_tool(self, chat: Chat, name: str, **arguments: str) -> None:
        thread = self.thread(chat)
        chat.transcript.append({"role": "user", "content": f"Step {next(_runs)}, please."})
        self.check_prompt(chat, thread.govern(chat.transcript).messages)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{next(_runs)}", "type": "function", "function": function}
        result = thread.answer(call)
        self.check_shown(chat, result)
        chat.transcript += [{"role": "assistant", "content": None, "tool_calls": [call]}, result]
        thread.govern(chat.transcript)

    @step(number=PICK)
    def search_with_a_tool(self, number: int) -> None:
        self.use_tool(pick(self.agents, number), "search_history", subject="secret")

    @step(number=PICK, key=KEYS, by_a_tool=st.booleans())
    def note(self, number: int, key: str, by_a_tool: bool) -> None:
        chat, mark = pick(self.agents, number), new_mark()
        if by_a_tool:
            self.use_tool(chat, "remember", text=mark, key=key)
        else:
            self.user(chat.user).remember(mark, key=key)
        person = self.model.people[chat.user]
        person.notes.setdefault(key, []).append(mark)
        person.hidden_notes.discard(key)

    # Documents.

    @step(number=PICK, scope=st.sampled_from(["project", "thread", "user"]))
    def shelve(self, number: int, scope: str) -> None:
        chat, text = pick(self.talks, number), f"The secret file is {(mark := new_mark())}."
        source = f"file-{next(_runs)}.txt"
        if scope == "user" and HAS_MEMORIES:
            (path := self.folder / "upload.txt").write_text(text)
            self.user(chat.user).shelve_file(path, source=source)
            self.model.people[chat.user].documents.append(mark)
            self.sources[mark] = lambda: self.user(chat.user).delete_document(source)
            return
        own = {"scope": "thread", "owner_session_id": chat.session_id} if scope == "thread" else {}
        self.thread(chat)
        self.library.shelve_document(text, source=source, **own, **self.within)
        chat.documents.append(mark) if own else self.model.public.add(mark)
        seen_by = {"session_id": own.get("owner_session_id"), **self.within}
        self.sources[mark] = lambda: self.library.delete_document(source, **seen_by)

    @step(number=PICK)
    def delete_a_document(self, number: int) -> None:
        if mark := pick([mark for mark in self.sources if mark not in self.model.erased], number):
            require(LOST, self.sources[mark]())
            self.model.erased.add(mark)
            self.check_store()

    @step(number=PICK)
    def promote(self, number: int) -> None:
        if turn := self.turn_on_branch(number):
            self.library.promote_book(
                self.record_id(turn),
                target_scope="project",
                source_session_id=turn.chat.session_id,
                **self.within,
            )
            self.model.public.add(turn.question)

    def record_id(self, turn: Turn) -> str:
        events = self.thread(turn.chat).events(limit=1000)
        return next(event.record_id for event in events if turn.question in event.content)

    # Hiding and erasing.

    @step(number=PICK)
    def hide_or_restore(self, number: int) -> None:
        if HAS_MEMORIES and (turn := self.turn_on_branch(number)):
            user = self.user(turn.chat.user)
            (user.unhide if turn.is_hidden else user.hide)(self.record_id(turn))
            turn.is_hidden = not turn.is_hidden

    @step(number=PICK, key=KEYS, erases=st.booleans())
    def withdraw_a_note(self, number: int, key: str, erases: bool) -> None:
        person = self.model.people[name := pick([*self.model.people], number)]
        if erases:
            require(LOST, self.user(name).forget_note(key) == (key in person.notes))
            self.model.erased.update(person.notes.pop(key, ()))
            self.check_store()
        elif HAS_MEMORIES and key in person.notes:
            self.user(name).hide(key)
            person.hidden_notes.add(key)

    @step(number=PICK, with_its_replies=st.booleans())
    def erase_a_message(self, number: int, with_its_replies: bool) -> None:
        if turn := self.turn_on_branch(number):
            if with_its_replies and HAS_MEMORIES:
                self.user(turn.chat.user).erase(self.record_id(turn))
                self.model.erased.update(turn.marks)
            else:
                self.thread(turn.chat).forget(f"{turn.id}:user")
                self.model.erased.add(turn.question)
            self.check_store()

    @step(number=PICK, what=st.sampled_from(["chat", "user", "old messages"]))
    def erase(self, number: int, what: str) -> None:
        chat = pick(self.talks, number)
        own = [each for each in self.model.chats if each.user == chat.user]
        if what == "user":
            self.user(chat.user).forget()
            self.model.erase_user(chat.user)
        elif what == "old messages" and HAS_MEMORIES:
            self.library.forget_older_than(0, user_id=chat.user, **self.within)
            for each in own:
                documents, each.documents = each.documents, []
                self.model.erase_chat(each)
                each.documents = documents
        else:
            self.library.forget_thread(chat.session_id, **self.within)
            self.model.erase_chat(chat)
        self.check_store()

    @step(number=PICK, intruder=st.sampled_from([None, "eve"]))
    def intrude(self, number: int, intruder: str | None) -> None:
        chat = pick(self.talks, number)
        with suppress(ValueError):
            thread = self.library.open_context_governor(
                chat.session_id, user_id=intruder, **self.within
            )
            require(LEAKED, not marks_in(thread.events()))
            found = thread.answer(_SEARCH)
            require(LEAKED, marks_in(found) <= self.model.public, found)

    # Exports.

    def new_export(self) -> Path:
        self.exports.append(self.folder / f"{next(_runs)}.jsonl")
        return self.exports[-1]

    @step(number=PICK)
    def export_a_user(self, number: int) -> None:
        self.user(name := pick([*self.model.people], number)).export(path := self.new_export())
        found = marks_in(path.read_text())
        require(BACK, not found & self.model.erased, found & self.model.erased)
        require(LEAKED, found <= self.model.owned_by(name) | self.model.public)
        chats = (chat for chat in self.talks if chat.user == name)
        kept = {
            mark for chat in chats for mark in (*self.model.conversation(chat), *chat.documents)
        }
        kept |= {*self.model.people[name].documents, *self.model.notes(name)}
        require(LOST, found >= kept - self.model.erased)

    @step(number=PICK)
    def import_an_earlier_export(self, number: int) -> None:
        if path := pick(self.exports, number):
            command("--db", self.places[0].location, "import", path)
            self.check_everything()

    @step()
    def move(self) -> None:
        """As the manual says, while no turn is under way."""
        while self.streams:
            self.end_a_stream(0, is_whole=False)
        (here, there), path = (place.location for place in self.places), self.new_export()
        command("--db", here, "export", "--collection", self.collection, path)
        if command("--db", there, "import", path):
            require(LOST, not command("--db", there, "import", path, "--restore-erased"))
        command("--db", here, "forget", "--collection", self.collection, "--everything")
        self.places.reverse()
        self.check_everything()
