"""Choose among a user's earlier messages. All of it is a pure function of an index and a query.

A message is worth showing if it is likely to matter later, or if it matches the request. Messages
are taken by their worth for each token. A short chat is cheap, and is taken whole: words such as
"that's enough of the Bard" matter a great deal, and no prior can tell.

`for_the_block` chooses those that stay in a chat's requests from one cut to the next. A turn's
recall adds what `bears_on_the_turn`, and what was `said_elsewhere` since the turn before.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from library_of_context.model.events import DEFAULT_IMPORTANCE
from library_of_context.model.scores import Hit, Scores
from library_of_context.recall.column import Array
from library_of_context.recall.index import origin_code
from library_of_context.recall.matches import Matches, top
from library_of_context.recall.messages import (
    WHOLE_CHARS,
    Messages,
    estimated_tokens,
    first_rows,
    message_ref,
)
from library_of_context.recall.narrowing import picked
from library_of_context.recall.traits import Trait

# A message's worth is a weighted sum of values from 0 to 1. Its own prior weighs 1.
_MEANING, _WORDS = 1.5, 0.5  # these two make its match with the request
_LIKE_THE_BEST, _BEST_MATCHES = 1.5, 5
_COMPARED = 2048  # with those best matches; this bounds the time
_NEWNESS = 0.15  # of two alike, the later
_IMPORTANCE = 0.5  # as the caller gave it
_LEAST_WORTH = 0.01  # so that any message can fill room that is left
_ANY_CHAT = 0.5  # a whole chat is worth its best message, and this for what the prior may miss
_CONTEXT_TOKENS = 60  # about what comes with a message that is taken by itself
_LINE_TOKENS = 8  # a line's label, and its share of a heading
_SPARE = 1.3  # times the tokens wanted are offered, as sizes are estimates here
_SCORE_DIGITS = 4

_BEARS, _LEAST_PRIOR = 0.2, 0.3  # the least match and prior of a message that a turn adds
_ANSWERED, _LEAST_FOR_A_REPLY = 3, 0.55  # so many of the best matches bring their replies
_SHORT_REPLY_CHARS = 400  # a longer reply is left to recall, which takes the passage that matches


def _score(worth: float) -> float:
    """As it is reported, from 0 to 1."""
    return round(float(max(0, worth) / (1 + max(0, worth))), _SCORE_DIGITS)


def _match(messages: Messages, ranked: Matches) -> Array:
    """`ranked` is the part of the index that has been compared with the query."""
    match = _MEANING * ranked.cosines.centred.clip(min=0) + _WORDS * ranked.found_by_words
    return ranked.in_the_whole(match).take(messages.rows)


def _like_the_best(messages: Messages, match: Array) -> Array:
    """Closeness to the best matches. It finds the other entries of a list, or of a log."""
    like, places = np.zeros(len(messages)), messages.column("vector")
    some = top(match + messages.prior, places >= 0, _COMPARED)
    if (vectors := messages.matches.index.vectors) and len(some):
        centred, strength = vectors.centred(places[some]), (match * messages.prior)[some]
        centre = centred[top(strength, strength > 0, _BEST_MATCHES)].sum(axis=0)
        cosines = np.einsum("ij,j->i", centred, centre / (np.linalg.norm(centre) or 1))
        like[some] = messages.matches.calibration.closeness_of_centred(cosines).clip(min=0)
    return like


def _lasting_worth(messages: Messages) -> Array:
    """Whatever the request is."""
    newness = messages.column("at").argsort(kind="stable").argsort() / len(messages)
    importance = messages.column("importance") - DEFAULT_IMPORTANCE
    worth: Array = messages.prior + _NEWNESS * newness + _IMPORTANCE * importance
    return worth.clip(min=_LEAST_WORTH)


def _per_token_of_its_chat(messages: Messages, worth: Array) -> Array:
    """In a thread that spans days, each day counts as a chat."""
    names = messages.column("day").astype(np.int64) << 32 | messages.column("origin")
    chats = np.unique(names, return_inverse=True)[1]
    best = np.zeros(chats.max() + 1)
    np.maximum.at(best, chats, worth)
    tokens = np.bincount(chats, messages.tokens + _LINE_TOKENS)
    per_token: Array = ((best + _ANY_CHAT) / tokens)[chats]
    return per_token


def _best(
    messages: Messages, worth: Array, tokens: float, why: str, per_token: Array | float = 0
) -> list[Hit]:
    """Enough of those with any worth to fill `tokens`, each with its context.

    A message ranks by its own worth for each token, or by `per_token` if that is more.
    """
    per_token = np.maximum(per_token, worth / (messages.tokens + _CONTEXT_TOKENS))
    hits: list[Hit] = []
    offered: set[int] = set()
    for message in top(per_token, worth > 0, 1 + int(tokens) // _LINE_TOKENS).tolist():
        if tokens <= 0:
            break
        score = _score(worth[message])
        context = messages.context(message)
        hits += messages.with_context(messages.hit(message, Scores(score, why=why)), context)
        new = list({message, *context} - offered)
        offered.update(new)
        tokens -= messages.tokens[new].sum() + _LINE_TOKENS * len(new)
    return hits


def _whole_past(matches: Matches, tokens: int) -> list[Hit] | None:
    """Every message: the user's from the newest back, and then the replies. None if too many."""
    index, rows = matches.index, first_rows(matches, Trait.BY_USER | Trait.BY_ASSISTANT)[::-1]
    rows = rows[(index["traits"][rows] & Trait.BY_USER == 0).argsort(kind="stable")]
    lengths = index["length"][rows]
    if estimated_tokens(matches, rows, lengths).sum() + _LINE_TOKENS / 2 * len(rows) > tokens:
        return None
    scores = Scores(0.5, why="all that was said earlier fits")
    sizes = zip(index["key"][rows].tolist(), lengths.tolist(), strict=True)
    return [Hit(message_ref(key, max(length, WHOLE_CHARS)), scores) for key, length in sizes]


def _replies(messages: Messages, ranked: Matches) -> list[Hit]:
    """To the messages that match best, since a question alone tells nothing."""
    match, hits = _match(messages, ranked), []
    for message in top(match, match >= _LEAST_FOR_A_REPLY, _ANSWERED).tolist():
        if reply := messages.reply(message, _SHORT_REPLY_CHARS):
            score = _score(match[message])
            context = {message: Scores(score, why="matches the request")} | messages.context(
                message
            )
            answer = Hit(
                reply, Scores(score, why="the reply to a message that matches the request")
            )
            hits += messages.with_context(answer, context)
    return hits


def for_the_block(matches: Matches, tokens: int) -> list[Hit]:
    """Best first."""
    if not len(messages := Messages(matches)):
        return []
    if (everything := _whole_past(matches, tokens)) is not None:
        return everything
    lasting, match = _lasting_worth(messages), _match(messages, ranked := picked(matches))
    why = "one of the user's earlier messages, likely to matter or matching the request"
    like = _LIKE_THE_BEST * _like_the_best(messages, match) * messages.prior
    of_its_chat = _per_token_of_its_chat(messages, lasting)
    best = _best(messages, lasting + match + like, _SPARE * tokens, why, of_its_chat)
    return _replies(messages, ranked) + best


def bears_on_the_turn(messages: Messages, ranked: Matches, tokens: float) -> list[Hit]:
    """The block was chosen for an earlier request, and may not have had room for these."""
    if not len(messages):
        return []
    match = _match(messages, ranked)
    eligible = (match >= _BEARS) & (messages.prior >= _LEAST_PRIOR)
    why = "one of the user's earlier messages, which bears on the request"
    return _best(messages, (messages.prior + 2 * match) * eligible, tokens, why)


def said_elsewhere(messages: Messages, tokens: float) -> list[Hit]:
    """In other chats, since this one's last turn. It may override what the block shows."""
    index, chat = messages.matches.index, origin_code(messages.matches.query.session_id)
    is_own_turn = (index["origin"] == chat) & (index["traits"] & Trait.BY_USER > 0)
    turns = np.unique(index["key"][is_own_turn])
    if len(turns) < 2 or not len(messages):  # the last of them is the turn in hand
        return []
    is_news = (messages.column("key") > turns[-2]) & (messages.column("origin") != chat)
    why = "said in another chat since this one's last turn"
    return _best(messages, messages.prior * is_news, tokens, why) if is_news.any() else []


def in_context(messages: Messages, hits: Iterable[Hit], tokens: float) -> Iterator[Hit]:
    """Passages of the user's messages get their context, until that has taken `tokens`."""
    offered: set[int] = set()
    for hit in hits:
        message = messages.number_of(hit.ref.key)
        if message is None or hit.scores.weak or tokens <= 0:
            yield hit
            continue
        yield from messages.with_context(hit, context := messages.context(message))
        tokens -= messages.tokens[list(context.keys() - offered)].sum()
        offered.update(context)
