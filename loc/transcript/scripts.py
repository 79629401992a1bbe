"""Find which script made each call that a hook recorded.

Some hosts' models call tools from a script. A hook sees each such step under an id of its own,
and the transcript has only the script and what it printed. A step's call is repeated in the one and
its result in the other, so they must be erased together. Within one turn:

1. A step fits the scripts that hold all the words of its call, and whose output holds all the
   words of its result. If just one fits, it is that one.
2. The steps between two such are dealt out in order, if the scripts between them name just as
   many tools. This places a step that is repeated, or was forgotten and has no words left.
3. Failing that, a step counts as part of each of those scripts that it fits. Forgetting it then
   erases too much rather than too little.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from library_of_context.hosts import HOSTS
from library_of_context.hosts.profile import ScriptTools
from library_of_context.model.parts import READABLE, Part

_BY_RUN_TOOL = {host.scripts.run: host.scripts for host in HOSTS.values() if host.scripts}
_WORD_OR_ESCAPE = re.compile(r"\\[nrt]|\w+")  # a script quotes text as JSON


class Script(NamedTuple):
    """Its messages go by their index in the transcript."""

    call: int
    outputs: list[int]
    tools: ScriptTools


class Step(NamedTuple):
    """The text of a recorded call and of its result. A forgotten one has none."""

    call: str
    result: str


def text_of(parts: Iterable[Part]) -> str:
    return "\n".join(part.text for part in parts if part.kind in READABLE)


def scripts_in(messages: Iterable[tuple[int, Sequence[Part]]]) -> list[Script]:
    found: list[Script] = []
    by_call: dict[str, Script] = {}
    for index, parts in messages:
        for part in parts:
            if part.kind == "call" and part.name in _BY_RUN_TOOL:
                found.append(Script(index, [], _BY_RUN_TOOL[part.name]))
            tools = (found[-1].tools.run, found[-1].tools.wait) if found else ()
            if part.kind == "call" and part.name in tools:
                by_call[part.call_id] = found[-1]
            elif part.kind == "result" and part.call_id in by_call:
                by_call.pop(part.call_id).outputs.append(index)
    return found


def _words(text: str) -> set[str]:
    return {word for word in _WORD_OR_ESCAPE.findall(text) if word[0] != "\\"}


class _Index:
    def __init__(self, texts: Iterable[str]) -> None:
        self._places: dict[str, set[int]] = {}
        for place, text in enumerate(texts):
            for word in _words(text):
                self._places.setdefault(word, set()).add(place)

    def holding(self, text: str) -> set[int]:
        each = sorted((self._places.get(word, set()) for word in _words(text)), key=len)
        return set.intersection(*each) if each else set()


def _fitting(
    steps: Sequence[Step], scripts: Sequence[Script], texts: Mapping[int, str]
) -> Iterator[set[int]]:
    calls = _Index(texts[script.call] for script in scripts)
    outputs = _Index("\n".join(texts[index] for index in script.outputs) for script in scripts)
    for step in steps:
        by_call, by_result = calls.holding(step.call), outputs.holding(step.result)
        yield by_call & by_result or by_call | by_result or set(range(len(scripts)))


def made_by(
    steps: Sequence[Step], scripts: Sequence[Script], texts: Mapping[int, str]
) -> list[list[Script]]:
    """The scripts of each step of one turn. `texts` holds those of the scripts' messages."""
    if not scripts:
        return [[] for _ in steps]
    fits = list(_fitting(steps, scripts, texts))
    sure = {step: min(places) for step, places in enumerate(fits) if len(places) == 1}
    free = Counter(
        {place: texts[s.call].count(s.tools.call_prefix) for place, s in enumerate(scripts)}
    )
    free -= Counter(sure.values())
    bounds = [(-1, 0), *sure.items(), (len(steps), len(scripts) - 1)]
    for (before, first), (after, last) in pairwise(bounds):
        run, between = range(before + 1, after), range(min(first, last), max(first, last) + 1)
        dealt = [place for place in between for _ in range(free[place])]
        agrees = len(dealt) == len(run) and all(dealt[s - run.start] in fits[s] for s in run)
        for step in run:
            narrowed = {dealt[step - run.start]} if agrees else fits[step].intersection(between)
            fits[step] = narrowed or fits[step]
    return [[scripts[place] for place in sorted(places)] for places in fits]
