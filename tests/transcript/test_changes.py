"""Matching a transcript against a thread, on plain values."""

import pytest

from library_of_context.dialects import DIALECTS
from library_of_context.model.events import EventHeader
from library_of_context.tokenizers import counter
from library_of_context.transcript.changes import changes_by
from library_of_context.transcript.parsing import Transcript, parse
from library_of_context.transcript.resuming import Resumption
from library_of_context.transcript.thread import StoredThread
from tests.support.paging import events_of

OPENAI = DIALECTS["openai"]
STORED = ["Plan a trip.", "Where to?", "Porto.", "When?", "In May.", "Booked."]


def chat(texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def outcome(texts, stored=STORED, dropped=None):
    """The new texts, the new path, and the events that were edited away."""
    events, known = events_of(chat(stored)), {}
    for sequence, event in events.items():
        known.setdefault(event.fingerprint, set()).add(sequence)
    thread = StoredThread([*events], [*map(EventHeader.of, events.values())], known)
    messages = chat(texts)
    transcript = Transcript(messages, [parse(*OPENAI.read(m)) for m in messages], [])
    resumed = Resumption([*events])
    changes = changes_by(transcript, thread, resumed, OPENAI, (0, 0), counter(), redact=False)
    edited = changes.removed.newly_abandoned(dropped, events)
    return [draft.content for draft in changes.drafts], changes.path, edited


def test_a_replayed_transcript_adds_only_its_end():
    assert outcome([*STORED, "Thanks."]) == (["Thanks."], [1, 2, 3, 4, 5, 6, 7], set())


def test_the_same_words_said_again_are_a_new_event():
    assert outcome(["Yes.", "Sure?", "Yes."], ["Yes.", "Sure?"]) == (["Yes."], [1, 2, 3], set())


def test_an_edit_takes_its_turn_and_all_after_it_off_the_path():
    assert outcome([*STORED[:2], "Lisbon."]) == (["Lisbon."], [1, 2, 7], {3, 4, 5, 6})


def test_a_window_of_the_newest_turns_edits_nothing():
    assert outcome([*STORED[2:], "Thanks."]) == (["Thanks."], [3, 4, 5, 6, 7], set())


def test_a_summary_in_place_of_the_turns_edits_nothing():
    new = ["Summary so far: a trip is booked.", "Right.", "And a hotel?"]
    assert outcome(new) == (new, [7, 8, 9], set())


@pytest.mark.parametrize(("dropped", "edited"), [("edited", {1, 2}), ("trimmed", set())])
def test_the_caller_may_say_why_turns_are_missing(dropped, edited):
    assert outcome([*STORED[2:], "Thanks."], dropped=dropped)[2] == edited
