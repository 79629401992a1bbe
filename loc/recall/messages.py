"""A user's messages in an index: what each costs, its prior, and the context that it needs.

We never decide what a message means. So it comes with the context from which a model can tell: the
short messages around it in its chat, and later ones on the same subject, which may replace it.
"""

import numpy as np
from propcache.api import cached_property

from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Hit, Scores
from library_of_context.recall.calibration import Calibration
from library_of_context.recall.column import Array
from library_of_context.recall.matches import Matches, top
from library_of_context.recall.traits import Trait

WHOLE_CHARS, _FOLDED_CHARS = 1000, 500  # a message over the first is folded to the second
BYTES_A_TOKEN = 4.5  # for estimates; the pager counts exactly

_SHORT_TOKENS = 40  # a longer message stands by itself, and is too dear to come as a neighbour
_BEFORE, _AFTER = 2, 1  # neighbours: a lead-in may be two back, and a correction comes at once
_SAME_SUBJECT = 0.3  # the least closeness of a later message
_LATER_EACH = 3  # a fact seldom changes more often
_LEAST_LATER_PRIOR = 0.3  # a later question on the subject changes nothing
_LATER_COMPARED = 2048  # the messages with the highest priors; this bounds the time
_REPLY_WITHIN = 256  # passages after a message; an agent's steps come before its reply

_NEIGHBOUR = Scores(0.0, why="next to a recalled message in its chat")
_LATER = Scores(0.0, why="later than a recalled message, and on the same subject")


def first_rows(matches: Matches, speakers: int) -> Array:
    """Of each message by one of these speakers that may be shown."""
    index = matches.index
    rows = (matches.allowed & (index["traits"] & speakers > 0)).nonzero()[0]
    first: Array = rows[np.diff(index["key"][rows], prepend=-1) > 0]
    return first


def estimated_tokens(matches: Matches, rows: Array, chars: Array) -> Array:
    """Of so many characters of each of these messages."""
    index = matches.index
    bytes_a_char = index["bytes"][rows] / (index["end"][rows] - index["start"][rows])
    tokens: Array = chars * bytes_a_char / BYTES_A_TOKEN
    return tokens


def message_ref(key: int, chars: int) -> Ref:
    return Ref(SourceKind.EVENT, key, 0, chars, is_message=True)


class Messages:
    """Each goes by its number among them, in the order in which they were stored."""

    def __init__(self, matches: Matches) -> None:
        self.matches, self._index = matches, matches.index
        self.rows = first_rows(matches, Trait.BY_USER)

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> Array:
        return self._index[name].take(self.rows)

    @cached_property
    def tokens(self) -> Array:
        length = self.column("length")
        chars = np.where(length <= WHOLE_CHARS, length, _FOLDED_CHARS)
        return estimated_tokens(self.matches, self.rows, chars)

    @cached_property
    def prior(self) -> Array:
        """How likely each is to matter later, from 0 to 1."""
        traits, places = self.column("traits"), self.column("vector")
        prior = Calibration.neutral(0).prior(np.zeros(len(self)), traits)
        if (vectors := self._index.vectors) and (known := places >= 0).any():
            calibration = self.matches.calibration
            products = vectors.along(calibration.direction)[places[known]]
            prior[known] = calibration.prior(products, traits[known])
        return prior

    def number_of(self, key: int) -> int | None:
        number = int(self.rows.searchsorted(self._index["key"].searchsorted(key)))
        is_found = number < len(self) and self._index["key"][self.rows[number]] == key
        return number if is_found else None

    @cached_property
    def _by_chat(self) -> tuple[Array, Array]:
        """The messages chat by chat, and the place of each in that order."""
        order = self.column("origin").argsort(kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return order, places

    def _neighbours(self, message: int) -> list[int]:
        (order, places), chats = self._by_chat, self._index["origin"]
        near = order[max(0, places[message] - _BEFORE) : places[message] + _AFTER + 1]
        near = near[(chats[self.rows[near]] == chats[self.rows[message]]) & (near != message)]
        found: list[int] = near[self.tokens[near] <= _SHORT_TOKENS].tolist()
        return found

    @cached_property
    def _may_replace(self) -> tuple[Array, Array, Array]:
        """The messages that may tell of a change, their times and their vectors."""
        assert self._index.vectors
        places = self.column("vector")
        some = top(self.prior, (self.prior >= _LEAST_LATER_PRIOR) & (places >= 0), _LATER_COMPARED)
        return some, self.column("at")[some], self._index.vectors.centred(places[some])

    def _later(self, message: int) -> list[int]:
        index, row = self._index, self.rows[message]
        if not index.vectors or index["vector"][row] < 0:
            return []
        (some, times, vectors), at = self._may_replace, index["at"][row]
        (own,) = index.vectors.centred(index["vector"][[row]])
        close = self.matches.calibration.closeness_of_centred(np.einsum("ij,j->i", vectors, own))
        is_later = (times > at) | ((times == at) & (some > message))
        chosen = top(close, is_later & (close >= _SAME_SUBJECT), _LATER_EACH)
        found: list[int] = some[chosen].tolist()
        return found

    def context(self, message: int) -> dict[int, Scores]:
        """The messages that come with this one, and why."""
        later = self._later(message)
        around = (near for one in (*later, message) for near in self._neighbours(one))
        neighbours = {near: _NEIGHBOUR for near in around if near not in (message, *later)}
        return dict.fromkeys(later, _LATER) | neighbours

    def _ref_at(self, row: int) -> Ref:
        is_short = self._index["length"][row] <= WHOLE_CHARS
        return message_ref(int(self._index["key"][row]), WHOLE_CHARS if is_short else _FOLDED_CHARS)

    def hit(self, message: int, scores: Scores) -> Hit:
        return Hit(self._ref_at(self.rows[message]), scores)

    def with_context(self, hit: Hit, context: dict[int, Scores]) -> list[Hit]:
        """The later messages are also offered by themselves, for when only one has room."""
        hits = [Hit(hit.ref, hit.scores, tuple(self.hit(*one) for one in context.items()))]
        for later in (message for message, scores in context.items() if scores is _LATER):
            around = tuple(self.hit(near, _NEIGHBOUR) for near in self._neighbours(later))
            hits.append(Hit(self.hit(later, _LATER).ref, _LATER, around))
        return hits

    def reply(self, message: int, most_chars: int) -> Ref | None:
        """The assistant's last message before the user's next one in that chat, if it is short."""
        index, row = self._index, self.rows[message]
        rows = np.arange(row, min(len(index), row + _REPLY_WITHIN))
        rows = rows[index["origin"][rows] == index["origin"][row]]
        keys, traits = index["key"][rows], index["traits"][rows]
        next_turn = keys[(traits & Trait.BY_USER > 0) & (keys > keys[0])].min(initial=keys[-1] + 1)
        is_reply = (traits & Trait.BY_ASSISTANT > 0) & (keys < next_turn)
        replies = rows[is_reply & self.matches.allowed[rows]]
        is_short = len(replies) and index["length"][replies[-1]] <= most_chars
        return self._ref_at(replies[-1]) if is_short else None
