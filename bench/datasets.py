"""Read the data sets. Systems get a Turn and a question's text, and nothing else."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

WHERE = """\b
LoCoMo (Maharana et al., ACL 2024; non-commercial licence):
  data/locomo10.json in https://github.com/snap-research/locomo
LongMemEval (Wu et al., ICLR 2025):
  the S file that https://github.com/xiaowu0162/LongMemEval links to
A path is a JSON list as published, one item of such a list, or a folder of either.
Any other set, such as PrefEval, MTRAG or XQuAD, is a folder with its name, of files like
  {"turns": [[role, text, ISO time or null]], "books": [text],
   "questions": [{"text": ..., "kind": ..., "evidence": [text], "before": [turn]}]}
where "books" and "before" (a question's own earlier turns) may be left out.
Everyday chats are files like
  {"chats": [{"when": ISO time, "turns": [{"role": ..., "text": ...}]}],
   "probes": [{"text": ..., "kind": ..., "when": ..., "evidence": [text]}],
   "pairs": [{"text": ..., "needs": the text without which it misleads}]}"""

# The fifth category is adversarial: its questions have no answer in the conversation.
_LOCOMO_TYPES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


class DataError(Exception):
    """A path does not hold what the command reads."""


class Turn(NamedTuple):
    role: str
    text: str
    when: datetime | None = None

    @property
    def message(self) -> dict[str, str]:
        return {"role": self.role, "content": self.text}


class Question(NamedTuple):
    text: str
    kind: str
    evidence: list[str]
    before: list[Turn] | None = None  # its own short chat, when the evidence is in books
    when: datetime | None = None


class Chat(NamedTuple):
    dataset: str
    turns: list[Turn]
    questions: list[Question]
    books: Sequence[str] = ()
    pairs: Sequence[tuple[str, str]] = ()  # a text, and the one without which it misleads


def today_is(when: datetime) -> str:
    """What opens a question that has a date of its own, as not every system takes one."""
    return f"(Today is {when:%d %B %Y}.) "


def _locomo(item: dict[str, Any]) -> Chat:
    talk, turns = item["conversation"], {}
    for session in takewhile(talk.__contains__, (f"session_{n}" for n in count(1))):
        when = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(
            tzinfo=UTC
        )
        for line in talk[session]:
            photo = f" [photo: {caption}]" if (caption := line.get("blip_caption")) else ""
            opens = line["speaker"] == talk["session_1"][0]["speaker"]
            text = f"{line['speaker']}: {line['text']}{photo}"
            turns[line["dia_id"]] = Turn("user" if opens else "assistant", text, when)
    questions = []
    for qa in item["qa"]:
        cited = dict.fromkeys(re.findall(r"D\d+:\d+", str(qa.get("evidence"))))
        evidence = [turns[name].text for name in cited if name in turns]
        if evidence and (kind := _LOCOMO_TYPES.get(qa["category"])):
            questions.append(Question(qa["question"], kind, evidence))
    return Chat("LoCoMo", list(turns.values()), questions)


def _longmemeval(item: dict[str, Any]) -> Chat:
    def date(text: str) -> datetime:
        return datetime.strptime(text, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC)

    turns, evidence = [], []
    for stamp, session in zip(item["haystack_dates"], item["haystack_sessions"], strict=True):
        said = [line for line in session if line["content"].strip()]
        turns += [Turn(line["role"], line["content"], date(stamp)) for line in said]
        evidence += [line["content"] for line in said if line.get("has_answer")]
    today = date(item["question_date"])
    text = today_is(today) + item["question"]
    questions = [Question(text, item["question_type"], evidence, when=today)] if evidence else []
    return Chat("LongMemEval", sorted(turns, key=lambda turn: turn.when), questions)


def _plain(item: dict[str, Any], dataset: str) -> Chat:
    def turns(rows: list[Any]) -> list[Turn]:
        return [
            Turn(role, text, when and datetime.fromisoformat(when)) for role, text, when in rows
        ]

    questions = [
        Question(q["text"], q["kind"], q["evidence"], turns(q["before"]) if "before" in q else None)
        for q in item["questions"]
    ]
    return Chat(dataset, turns(item["turns"]), questions, item.get("books", ()))


def _everyday(item: dict[str, Any]) -> Chat:
    turns = [
        Turn(turn["role"], turn["text"], datetime.fromisoformat(chat["when"]))
        for chat in item["chats"]
        for turn in chat["turns"]
    ]
    questions = [
        Question(p["text"], p["kind"], p["evidence"], when=datetime.fromisoformat(p["when"]))
        for p in item["probes"]
    ]
    pairs = [(pair["text"], pair["needs"]) for pair in item.get("pairs", ())]
    return Chat("Everyday", turns, questions, pairs=pairs)


def _chat(item: dict[str, Any], file: Path) -> Chat:
    if "probes" in item:
        return _everyday(item)
    if "haystack_sessions" in item:
        return _longmemeval(item)
    return _plain(item, file.resolve().parent.name) if "questions" in item else _locomo(item)


def items(paths: Iterable[Path]) -> Iterator[tuple[Path, Any]]:
    for path in paths:
        for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
            try:
                yield file, json.loads(file.read_bytes())
            except ValueError as error:
                raise DataError(f"{file} is not JSON: {error}") from None


def chats(paths: Iterable[Path], most: int | None = None) -> list[Chat]:
    """The chats that have labelled evidence: at most `most` of a data set, evenly spaced."""
    found: dict[str, list[Chat]] = {}
    for file, data in items(paths):
        for item in data if isinstance(data, list) else [data]:
            try:
                chat = _chat(item, file)
            except (LookupError, TypeError, ValueError) as error:
                raise DataError(
                    f"{file} is not LoCoMo or any layout in --help: {error!r}"
                ) from None
            if chat.questions:
                found.setdefault(chat.dataset, []).append(chat)
    if not found:
        raise DataError("Those paths hold no question with labelled evidence.")
    return [chat for some in found.values() for chat in spaced(some, most)]


def impersonal(paths: Iterable[Path]) -> list[list[Turn]]:
    """The sittings of LongMemEval's histories that are from ShareGPT and UltraChat."""
    found = {}
    for _, data in items(paths):
        for item in data if isinstance(data, list) else [data]:
            names, sittings = (
                item.get("haystack_session_ids", ()),
                item.get("haystack_sessions", ()),
            )
            for name, lines in zip(names, sittings, strict=True):
                if name.startswith(("sharegpt_", "ultrachat_")):
                    found[name] = [
                        Turn(x["role"], x["content"]) for x in lines if x["content"].strip()
                    ]
    return [turns for turns in found.values() if turns]


def spaced(values: list[Any], most: int | None) -> list[Any]:
    most = min(most or len(values), len(values))
    return [values[n * len(values) // most] for n in range(most)]
