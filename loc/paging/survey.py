"""What an agent has been doing: its steps, calls, files and to-dos, and what it was asked."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from propcache.api import cached_property

from library_of_context.hosts.wrappers import own_words
from library_of_context.paging.calls import ToolCall, calls_in
from library_of_context.paging.files import MOST_CHARS, CallView, Files, Terms, file_name
from library_of_context.paging.items import Thread, group_at, groups_back
from library_of_context.paging.todos import Todo, open_todos
from library_of_context.text.words import terms

# These bound the time of a cut, however long a thread is. Older steps come back through recall.
SCANNED_EVENTS, _SCANNED_CHARS = 1000, 2_000_000
_USER_TURNS_WITHIN = 10_000  # events; only their roles are read
_SHORT_TURN = 40  # tokens; a message such as "yes, all five" refers to the reply before it
_LATEST_STEPS = 3  # these say what the assistant is about
_FEW_FILES = 3  # a request that names no more gets them whole
_AGREED_TURNS = 3  # how far back a row of such messages is followed


def _names(text: str, name: str) -> bool:
    """Whether the text has the name, and not only a longer one."""
    whole = rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)"
    return bool(name and name in text and re.search(whole, text, re.ASCII))


class Survey:
    def __init__(self, thread: Thread, run: range) -> None:
        self.thread, self.run = thread, run

    @cached_property
    def steps(self) -> list[range]:
        """The newest groups, oldest first."""
        steps, chars = [], 0
        for step in groups_back(self.thread, self.run):
            steps.append(step)
            chars += sum(min(len(self.thread[p].event.content), MOST_CHARS) for p in step)
            if self.run.stop - step.start >= SCANNED_EVENTS or chars >= _SCANNED_CHARS:
                break
        return steps[::-1]

    @cached_property
    def ages(self) -> dict[range, int]:
        """How many steps have followed each."""
        return {step: age for age, step in enumerate(reversed(self.steps))}

    @cached_property
    def calls_of(self) -> dict[range, list[ToolCall]]:
        """By step."""
        return {step: calls_in(self.thread, step) for step in self.steps}

    @cached_property
    def calls(self) -> list[ToolCall]:
        return [call for calls in self.calls_of.values() for call in calls]

    @cached_property
    def files(self) -> Files:
        return Files(self.thread, self.calls, lambda: self._terms)

    @cached_property
    def views_of(self) -> dict[range, list[CallView]]:
        """By step."""
        views: dict[range, list[CallView]] = {step: [] for step in self.steps}
        for view in self.files.views:
            views[view.call.step].append(view)
        return views

    @cached_property
    def todos(self) -> list[Todo]:
        return open_todos(self.calls)

    @cached_property
    def user_turns(self) -> list[int]:
        """The positions of the user's messages. In a very long thread, the first and the latest."""
        latest = self.run[-_USER_TURNS_WITHIN:]
        earlier = self.run[: len(self.run) - len(latest)][:SCANNED_EVENTS]
        first = islice((p for p in earlier if self.thread.role(p) == "user"), 1)
        return [*first, *(p for p in latest if self.thread.role(p) == "user")]

    @cached_property
    def agreed(self) -> list[range]:
        """The latest plan that was put to the user, and the replies that their turn refers to."""
        thread = self.thread
        groups = [call.step for call in self.calls if isinstance(call.values.get("plan"), str)][-1:]
        turns = (p for p in reversed(self.user_turns) if p > self.run.start)
        for position in islice((p for p in turns if thread.role(p - 1) != "user"), _AGREED_TURNS):
            if thread.role(position - 1) == "assistant":
                groups.append(group_at(thread, position - 1, self.run.start))
            if thread.count(own_words(thread[position].text)) > _SHORT_TURN:
                break
        return groups

    @cached_property
    def task(self) -> str:
        """The text of the user's messages, of what was agreed, and of the open to-dos."""
        asked = [position for position in self.user_turns if position >= self.steps[0].start]
        positions = [*asked, *(position for group in self.agreed for position in group)]
        said = (part.text for p in positions for part in self.thread[p].clippable)
        return "\n".join([*said, *(todo.text for todo in self.todos)])

    @cached_property
    def request(self) -> str:
        """The user's newest message. Behind a short one such as "go on", those before it too."""
        said = []
        for position in reversed(self.user_turns[-_AGREED_TURNS:]):
            said.append(own_words(self.thread[position].text))
            if self.thread.count(said[-1]) > _SHORT_TURN:
                break
        return "\n".join(said)

    def asked_for(self, views: Iterable[CallView]) -> list[list[CallView]]:
        """Those of each file that the request names, the shortest file first.

        A plan that names many files singles out none of them, and their worth decides.
        """
        if sum(_names(self.request, file_name(file)) for file in self.files.touched) > _FEW_FILES:
            return []
        by_file: dict[str, list[CallView]] = defaultdict(list)
        for view in views:
            if view.files and _names(self.request, file_name(view.files[0])):
                by_file[view.files[0]].append(view)
        return sorted(by_file.values(), key=lambda same: max(len(view.text) for view in same))

    @cached_property
    def _terms(self) -> Terms:
        latest = (self.thread[p] for step in self.steps[-_LATEST_STEPS:] for p in step)
        did = [part.text for item in latest if item.role == "assistant" for part in item.clippable]
        asked = terms(self.request)
        return Terms(asked, list(dict.fromkeys([*asked, *terms("\n".join([*did, self.doing]))])))

    @cached_property
    def is_coding(self) -> bool:
        """Whether most of its calls are about files and commands."""
        own = sum(not (call.is_coding or call.plans) for call in self.calls if call.name)
        return 2 * own <= len(self.calls)

    @cached_property
    def edits_files(self) -> bool:
        """Then its commands are mostly builds and tests, which matter less than its files."""
        return any(change.old for call in self.calls if call.is_coding for change in call.changes)

    @cached_property
    def doing(self) -> str:
        """The to-do in hand: those that are in progress, or else the first."""
        started = [todo for todo in self.todos if "progress" in todo.status]
        return "\n".join(todo.text for todo in started or self.todos[:1])
