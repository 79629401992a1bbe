"""How large a request is after a cut, and what its parts may take of that.

All are shares of the room, which is the budget less the system text, tools and protected text.
What a cut leaves free is for appending. A smaller request forgets more, and a larger one makes each
cut dearer and brings the next one sooner.
"""

from typing import NamedTuple


class AgentSizes(NamedTuple):
    request: float  # in all, unless the parts with a limit of their own need more
    latest_steps: float  # as messages, each of which takes several times its line on the card
    card: float  # besides the to-dos and the quotes
    least_fill: float = 0.2  # for passages: of what is free, even if the request is past its size
    values: float = 0  # for likely units of results, even then; of the room beside what stays
    user_words: float = 0.55  # at most; they usually take a tenth
    agreed: float = 0.25  # at most
    agreed_before: float = 0.25  # at most, for the replies before the one that it answers
    actions: float = 0.6  # at most, for the lines of what it has done
    named_files: float = 0.25  # at most, for the files that the request names
    oversized: float = 0.4  # for a newest step that cannot fit whole


CODING = AgentSizes(request=0.37, latest_steps=0.05, card=0.03)
ACTING = CODING._replace(
    request=0.3, least_fill=0, values=0.3, latest_steps=0.03, agreed_before=0.05, card=0.02
)
LAST_REQUEST = AgentSizes(request=0.95, latest_steps=0.4, card=0.1)  # nothing will be appended

CHAT = 0.2
LAST_EXCHANGE = 0.5  # a chat may pass its usual size for what the user is replying to
RECENT = 0.6  # of `recent_token_budget`, if the caller gave one
