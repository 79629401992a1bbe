"""Tell what a host resends of a forgotten thread from what its user says afresh.

A tombstone is the fingerprint of an erased message, with how often it stood in the thread. That
many messages with the fingerprint are left out, wherever they stand in the transcript, and so is
the rest of their answer. Two kinds are heard all the same, because the user has just typed them:
small talk, and a short message that answers a new reply. Once heard, a message is in the thread
again and stays.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.transcript.alignment import Incoming


class Resent(NamedTuple):
    message: Incoming
    small_talk: bool
    stored: int  # how often the thread holds it now


def unforgotten(transcript: Sequence[Resent], tombstones: Mapping[int, int]) -> list[int]:
    """The places of the messages that stay."""
    turns = [i for i, said in enumerate(transcript) if said.message.role not in INSTRUCTION_ROLES]
    left, erased = Counter(tombstones), set()
    for index in turns:
        fingerprint = transcript[index].message.fingerprint
        if left[fingerprint] > 0:
            left[fingerprint] -= 1
            erased.add(index)

    later: Counter[int] = Counter()
    for index in reversed(turns):
        said = transcript[index]
        if later[said.message.fingerprint] < said.stored and not said.message.distinctive:
            erased.discard(index)
        later[said.message.fingerprint] += 1

    for before, index in pairwise(turns):  # a model may have been answering during the erasure
        said = transcript[index]
        if before in erased and said.message.role != "user" and not said.stored:
            erased.add(index)

    if turns and (newest := transcript[turns[-1]]).message.role == "user":
        earlier = turns[:-1]
        is_whole_thread = bool(earlier) and erased.issuperset(earlier)
        answers_a_new_reply = (
            bool(earlier)
            and earlier[-1] not in erased
            and transcript[earlier[-1]].message.role == "assistant"
        )
        if (newest.small_talk and not is_whole_thread) or (
            answers_a_new_reply and not newest.message.distinctive
        ):
            erased.discard(turns[-1])
    return [index for index in range(len(transcript)) if index not in erased]
