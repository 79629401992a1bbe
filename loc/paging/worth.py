"""How likely an agent is to need a passage soon, for each token that the passage takes.

A passage's worth is the weighted sum of the signals below. It stands for the logarithm of that
likelihood, so a signal of 1 with a weight of 0.7 makes a passage twice as likely to be needed.
The weights for files are rounded from a fit to what real coding agents went on to edit. Those for
units are rounded from a fit to the ids, dates and amounts that other agents went on to use.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Set

from library_of_context.paging.files import CallPassage, CallView, file_name
from library_of_context.paging.survey import Survey
from library_of_context.text.excerpts import TROUBLE
from library_of_context.text.outline import Outline

WEIGHTS = {
    "age": -0.4,  # steps since its file was last read or changed
    "size": -0.55,  # an agent that reads a few lines wants them; of a long file it wants few
    "overhead": -0.5,  # a short text has to pay for its heading as well
    "this_turn": 0.5,  # it was seen since the user's newest message
    # Of a file.
    "asked_for": 0.6,  # how often the user, the plan and the to-dos name the file
    "doing_file": 0.7,  # the to-do in hand names the file
    "doing_names": 0.9,  # it has names from the to-do in hand
    "sought": 0.6,  # it has names that the agent searched for
    "printed": 0.4,  # it has names that the latest commands printed
    "named_line": 1.0,  # an error, a search or the task points at `file:line`
    "imports": 0.9,  # most changes to a file need one
    "written": 0.4,  # the agent wrote it, and tends to revise it
    "echo": -0.4,  # an edit's result repeats the edit
    "acted_on": -0.8,  # the file was edited since, so what it was read for may be done
    # Of what a command printed.
    "output_age": -0.5,  # it goes out of date sooner than a file
    "edge": 0.4,  # its start or its end
    "trouble": 0.7,  # an error
    # Of a unit of an outline, in place of all the above.
    "result_age": -0.5,  # steps since its result
    "result_size": -0.6,
    "behind": -0.2,  # how much of its result ranks higher
    "one_of_many": -0.6,  # it is a record, and its result has many
    "prose": -1.0,  # its result is no value, table or log
    "named": 0.3,  # the request or the latest steps have words that few other units have
    "new_values": 3.0,  # its ids, dates and amounts that no call has used yet, for its size
    "new_share": 1.5,  # how much of it those are
    "used_values": 0.8,  # later calls took values from it, and may take more
    "fields": 0.5,  # it has fields that other calls take as arguments
    "of_action": -1.0,  # an action's result mostly repeats what its line on the card says
    "beside_code": -4.0,  # not fitted: the agent is a coding one, whose files matter more
}
_LATELY = 10  # steps
_PRINTED_CHARS = 4000  # of each output; a long listing points at nothing in particular
_TYPICAL_CHARS = 900  # of a passage
_VALUE_CHARS, _FEW_RECORDS = 8, 5  # typical of a value, and of a result
_LARGE_CHARS, _MANY_RECORDS = 10_000, 100  # the fit saw no larger results
_HEADING_CHARS = 120  # a quote's heading takes about as many tokens as this much text
_NAME = re.compile(  # snake_case, camelCase, Capitalised, or called()
    r"\b(?:[A-Za-z]\w{0,60}_\w+|[A-Za-z][a-z0-9]{0,60}[a-z][A-Z]\w+|[A-Z][a-z]{3,60}\b|\w{4,60}(?=\())"
)
_IMPORT = re.compile(
    r"^(?: *\d+[→\t])?(?:import|from \S+ import|#include|use|using|require)\b", re.MULTILINE
)
_VALUE = re.compile(r"(?<![\w@.-])(?=[\w@.-]{0,60}\d)\w[\w@.-]{2,60}\w")  # id, date or amount
_FIELD = re.compile(r"""["'](\w{1,60})["']:""")
_PLACE = re.compile(r"(?<![\w.-])([\w.-]{1,80}\.\w{1,8})(?::|\", line )(\d+)")


class Worth:
    def __init__(self, survey: Survey) -> None:
        self._thread, self._files, self._ages = survey.thread, survey.files, survey.ages
        self._user_turn = max(survey.user_turns, default=-1)
        self._task, self._doing = survey.task, survey.doing
        looks = [call for call in survey.calls if not (call.changes or call.plans)]
        sought = [s.part.text for call in looks for s in call.arguments if s.part.text != call.file]
        lately = [call for call in looks if self._ages[call.step] < _LATELY and not call.shows]
        printed = "\n".join(call.output[:_PRINTED_CHARS] for call in lately)
        self._sought, self._printed = _names_in("\n".join(sought)), _names_in(printed)
        self._doing_names = _names_in(self._doing)
        self._named_lines: dict[str, set[str]] = defaultdict(set)
        replies = map(self._said, survey.steps[-_LATELY:])
        for file, line in _PLACE.findall("\n".join([self._task, printed, *replies])):
            self._named_lines[file].add(line)
        self._is_coding = survey.is_coding
        self._arguments = {
            call: set(_VALUE.findall(" ".join(text[:_PRINTED_CHARS] for text in call.identity)))
            for call in survey.calls
        }
        # Each value of an argument, with the last step that used it.
        self._passed_on = {v: c.step.start for c, values in self._arguments.items() for v in values}
        self._fields = {name for call in survey.calls for name, _ in call.fields}
        self._mentions = {file: self._task.count(file_name(file)) for file in self._files.touched}
        self._names = {
            passage: _names_in(passage.text)
            for view in self._files.views
            for passage in (view.passages if view.files and view.outline is None else ())
        }
        self._frequency = Counter(name for names in self._names.values() for name in names)

    def __call__(self, passage: CallPassage) -> float:
        view = passage.view
        if view.outline is not None:
            return _weighted(self.of_unit(passage, view.outline))
        signals = self._of_file(view, passage) if view.files else self._of_output(view, passage)
        return _weighted(self._of_text(view.call.step, len(view.text)) | signals)

    def _said(self, step: range) -> str:
        return "".join(self._thread[p].text for p in step if self._thread.role(p) == "assistant")

    def _of_text(self, step: range, chars: int) -> dict[str, float]:
        return {
            "age": math.log1p(self._ages[step]),
            "this_turn": step.start > self._user_turn,
            "size": math.log1p(chars / _TYPICAL_CHARS),
            "overhead": math.log1p(_HEADING_CHARS / max(1, chars)),
        }

    def _of_output(self, view: CallView, passage: CallPassage) -> dict[str, float]:
        return {
            "output_age": math.log1p(self._ages[view.call.step]),
            "edge": passage.start == 0 or passage.end == len(view.text),
            "trouble": bool(TROUBLE.search(passage.text)),
        }

    def of_unit(self, passage: CallPassage, outline: Outline) -> dict[str, float]:
        call, values = passage.view.call, set(_VALUE.findall(passage.text))
        used = (self._passed_on.get(value, -1) for value in values - self._arguments[call])
        fields = self._fields.intersection(_FIELD.findall(passage.text)).difference(call.values)
        new = [value for value in values if value not in self._passed_on]
        records = len(outline.records) * outline.is_record(outline.line_at(passage.start))
        return {
            "result_age": math.log1p(self._ages[call.step]),
            "result_size": math.log1p(min(len(outline.text), _LARGE_CHARS) / _TYPICAL_CHARS),
            "behind": math.log1p(passage.behind / _TYPICAL_CHARS),
            "one_of_many": math.log1p(min(records, _MANY_RECORDS) / _FEW_RECORDS),
            "prose": not outline.is_data,
            "named": min(1, passage.named),
            "new_values": math.sqrt(_VALUE_CHARS * len(new) / len(passage.text)),
            "new_share": math.sqrt(sum(map(len, new)) / len(passage.text)),
            "used_values": math.log1p(sum(start > call.step.start for start in used)),
            "fields": math.log1p(len(fields)),
            "of_action": not call.looks,
            "beside_code": self._is_coding,
        }

    def _of_file(self, view: CallView, passage: CallPassage) -> dict[str, float]:
        file = min(view.files, key=lambda file: self._ages[self._files.touched[file].step])
        name = file_name(file)
        return {
            "age": math.log1p(self._ages[self._files.touched[file].step]),
            "asked_for": math.log1p(self._mentions[file]),
            "doing_file": name in self._doing,
            "doing_names": self._overlap(passage, self._doing_names),
            "sought": self._overlap(passage, self._sought),
            "printed": self._overlap(passage, self._printed),
            "named_line": not self._named_lines[name].isdisjoint(passage.numbers),
            "imports": bool(_IMPORT.search(passage.text)),
            "written": view.is_written,
            "echo": bool(view.call.changes) and not view.is_written,
            "acted_on": not view.call.changes and any(self._files.changes_after(view)),
        }

    def _overlap(self, passage: CallPassage, wanted: Set[str]) -> float:
        """Rare names count for more, and a long passage needs more of them."""
        shared = sorted(self._names[passage] & wanted)  # sets have no order, and sums depend on it
        rarity = sum(2 / math.sqrt(self._frequency[name]) for name in shared)
        return math.log1p(rarity / max(1, len(passage.text) / _TYPICAL_CHARS))


def _names_in(text: str) -> set[str]:
    return set(_NAME.findall(text))


def _weighted(signals: Mapping[str, float]) -> float:
    return sum(WEIGHTS[name] * value for name, value in signals.items())
