"""Sample sentences, whose vectors teach any embedder two things about what users say of themselves:
which statements last, and which kind of fact a kind of message depends on.
"""

import numpy as np

from library_of_context.search.column import Array
from library_of_context.search.vector_index import unit

_LASTING = (
    "I prefer this kind and I dislike that kind.",
    "I can't stand those.",
    "I avoid those and never use them.",
    "I can't eat it because of an allergy.",
    "I follow a strict diet.",
    "I have a medical condition.",
    "I take medication for it.",
    "I live in a small town.",
    "We moved to another city.",
    "I work as a teacher.",
    "I have a wife and two children.",
    "I own an old one.",
    "I can't afford much.",
    "I am afraid of that.",
    "I am 40 years old.",
    "My computer is a Mac.",
)
_PASSING = (
    "I'll definitely try that, thanks.",
    "I'm looking for some recommendations.",
    "I was wondering if you could help me.",
    "That sounds great, I think I'll check it out.",
    "I'd like to know more about this.",
    "I'm thinking of trying something new.",
    "I'm excited to see how it turns out.",
    "I didn't know that, it's interesting.",
    "I agree that it's important.",
    "I like the idea you suggested.",
    "I'm planning a trip and need some tips.",
    "I've been meaning to get better at it.",
)
# A kind of message, and the kind of fact that it depends on though they share no word.
_DEPENDS_ON = {
    "Suggest a recipe, a meal or a restaurant.": "I have a food allergy and a special diet.",
    "Plan a workout, a sport or a hike.": "I have an injury or a health condition.",
    "Which medicine or drink is safe to take?": "I am on medication, ill or pregnant.",
    "What is nearby, around here, in my area?": "I live in this city, where we moved.",
    "Plan a trip, and how to get there.": "I can't drive, fly or walk far, and have little money.",
    "Which product should I buy?": "I am on a tight budget, and own this brand.",
    "How do I install or program this?": "I use this operating system and programming language.",
    "Help with my career, CV or work.": "I work at this company, and that is my job.",
    "What should the family do or watch?": "My children are this many years old.",
}
SAMPLES = (*_LASTING, *_PASSING, *_DEPENDS_ON, *_DEPENDS_ON.values())

# A message moves this far towards a kind of fact, as its cosine with the sample rises over a range.
_PULL, _PULL_RANGE = 0.5, (0.15, 0.4)


class Samples:
    """What the vectors of SAMPLES tell about statements, in one model."""

    def __init__(self, vectors: Array) -> None:
        edges = np.cumsum([len(_LASTING), len(_PASSING), len(_DEPENDS_ON)])
        lasting, passing, messages, facts = np.split(vectors, edges)
        apart = lasting.mean(axis=0) - passing.mean(axis=0)
        self.lasting: Array = apart / (
            apart @ apart or 1
        )  # scaled so that the two kinds differ by 1
        self._mean = vectors.mean(axis=0)
        self._messages, self._facts = unit(messages - self._mean), unit(facts - self._mean)

    def pull(self, message: Array) -> Array:
        """Towards the facts that this kind of message depends on. Zero if it is of no such kind."""
        (centred,) = unit(message[None] - self._mean)
        kinds = np.interp(self._messages @ centred, _PULL_RANGE, (0, _PULL))
        found: Array = kinds.astype(np.float32) @ self._facts
        return found
