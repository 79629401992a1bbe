"""How well a passage matches a subject, and that in words for the account."""

from msgspec import Struct

from library_of_context.model.refs import Ref
from library_of_context.model.values import ContextRecord, SearchHit

_CLOSE = 0.3  # the cosine from which a reason says "close in meaning"
_FAINT = 0.15  # a cosine that unrelated texts reach


class Scores(Struct, frozen=True, gc=False):
    total: float
    vector: float = 0.0
    lexical: float = 0.0
    recency: float = 0.0
    weak: bool = False  # among the best, but not relevant enough to be recalled
    pinned: bool = False
    carried: bool = False  # recalled for an earlier request, whose scores were not kept
    why: str = ""  # the reason, if it is not a match with the subject

    @property
    def reason(self) -> str:
        if self.pinned or self.carried:
            return "pinned" if self.pinned else "recalled earlier, and kept until the next cut"
        if self.why:
            return self.why
        if self.vector >= _CLOSE:
            return "shares words, close in meaning" if self.lexical else "close in meaning"
        return "shares words" if self.lexical else "near a match"

    @property
    def is_faint(self) -> bool:
        return not self.lexical and self.vector <= _FAINT

    @property
    def reason_missed(self) -> str:
        return f"{self.reason}; but {'not relevant enough' if self.weak else 'no room was left'}"

    def hit(self, record: ContextRecord) -> SearchHit:
        importance = record.importance
        return SearchHit(record, self.total, self.vector, self.lexical, importance, self.recency)


class Hit(Struct, frozen=True, gc=False):
    """A ranked passage whose text has not been read yet. Once it is, it is a `Passage`."""

    ref: Ref
    scores: Scores
    context: "tuple[Hit, ...]" = ()
