"""What a model's vectors mean, so that no threshold is tied to one model's cosines.

Unrelated texts have a cosine near 0 in one model and near 0.8 in another. *Closeness* is a cosine
moved to one scale for all: 0 for unrelated texts, 0.35 for a question and the message that answers
it, and 1 for the same text. A calibration also holds the *prior*: a linear model of how likely a
user's message is to matter in a later chat.

Any embedder is calibrated from the few sentences here, at its first search. The built-in ones have
a file from `python -m bench fit`, which fits them in the same way to 2,000 more.
"""

from functools import cache
from importlib.resources import files
from typing import Self

import msgspec
import numpy as np
from propcache.api import cached_property

from library_of_context.search.column import Array

# A question, and a message that answers it and will matter later.
PAIRS = {
    "Which foods must my son avoid?": "Peanuts put my boy in hospital last year.",
    "Where do I live?": "We moved to a small town near Porto in May.",
    "What is my job?": "I teach chemistry at a secondary school.",
    "What medicine do I take?": "The doctor has switched me to a new blood thinner.",
    "What is my dog called?": "Our beagle Rusty turns six next week.",
    "How should you format answers?": "From now on keep replies short, with no bullet points.",
    "Which computer do I have?": "My laptop is an old ThinkPad that runs Debian.",
    "When is the wedding?": "Sorry, typo: we get married on the 14th, not the 4th.",
    "What can I spend on a holiday?": "Money is tight, so 600 is the most I can pay for a trip.",
    "Do I eat meat?": "I have been vegetarian for ten years.",
    "What car do I drive?": "I sold the Fiat and bought a used Toyota.",
    "Which films do I dislike?": "I can't stand horror movies.",
    "How far did I run this week?": "Add 8 km to my running log for today.",
    "Do I still want sources?": "You can stop adding references to every answer now.",
    "What is wrong with my knee?": "I tore a ligament skiing, so no running until spring.",
    "Who is in my family?": "My wife and I have twin girls who are nine.",
}
# Messages that matter only to the task in hand.
PASSING = (
    "What is the capital of Peru?",
    "Thanks, that helps a lot!",
    "Can you explain how vaccines work?",
    "Write a short poem about autumn.",
    "That's interesting, I had no idea. Tell me more.",
    "How do I reverse a list in Python?",
    "Make the second paragraph more formal.",
    "Why did the Roman Empire fall?",
    "Give me ten ideas for a blog post on marketing.",
    "Continue.",
    "What is 17 times 23?",
    "Summarise the main arguments for and against a carbon tax.",
    "Hi there, how are you today?",
    "Could you give an example of that?",
    "Translate good morning into Italian.",
    "I wonder whether other countries do it the same way.",
)
SAMPLES = (*PAIRS, *PAIRS.values(), *PASSING)

_RELATED = 0.35  # the closeness of a question and its answer; both built-in models are near it
# Bounds on their measured cosine. A toy embedder may give anything for sixteen pairs.
_LEAST_RELATED, _MOST_RELATED = 0.2, 0.7
_RIDGE = 3.0  # the prior's penalty on large weights, by leave-one-out error in `bench fit`
_TINY = 1e-6  # in place of a spread of zero


def _ridge(vectors: Array, lasts: Array) -> tuple[Array, float]:
    """Weights and a bias that give the log of the odds.

    Ridge regression finds the direction. Its leave-one-out scores then say how well that parts the
    two kinds, as in linear discriminant analysis, so few examples give a timid prior.
    """
    mean, target = vectors.mean(axis=0), lasts - lasts.mean()
    centred = vectors - mean
    centred = centred / (size := np.sqrt((centred**2).sum(axis=1).mean()) + _TINY)
    inverse = np.linalg.inv(centred @ centred.T + _RIDGE * np.eye(len(lasts)))
    dual = inverse @ target
    left_out = target - dual / inverse.diagonal()
    yes, no = left_out[lasts], left_out[~lasts]
    slope = max(0, yes.mean() - no.mean()) / ((yes.var() + no.var()) / 2 + _TINY)
    weights = slope * (dual @ centred) / size
    return weights, float(-weights @ mean - slope * (yes.mean() + no.mean()) / 2)


class Calibration(msgspec.Struct, dict=True, eq=False):
    mean: list[float]  # of the model's unit vectors
    related: float  # the cosine of a question and its answer, once the mean is allowed for
    weights: list[float]
    bias: float

    @classmethod
    def fit(cls, samples: Array, more: Array | None = None, last: Array | None = None) -> Self:
        """From the unit vectors of SAMPLES, and of any `more` messages, which `last` or do not."""
        questions, answers, _ = np.split(samples, [len(PAIRS), 2 * len(PAIRS)])
        messages = samples[len(PAIRS) :]
        lasts = np.arange(len(messages)) < len(PAIRS)
        if more is not None and last is not None:
            messages, lasts = np.concatenate([messages, more]), np.concatenate([lasts, last])
        mean = messages.mean(axis=0)
        floor = mean @ mean
        related = (np.vecdot(questions, answers).mean() - floor) / (1 - floor + _TINY)
        weights, bias = _ridge(messages, lasts)
        related = float(np.clip(related, _LEAST_RELATED, _MOST_RELATED))
        return cls(mean.tolist(), related, weights.tolist(), bias)

    @classmethod
    @cache
    def neutral(cls, dimensions: int) -> Self:
        """Until an embedder has answered for the samples."""
        return cls([0.0] * dimensions, _RELATED, [0.0] * dimensions, 0.0)

    @cached_property
    def usual(self) -> Array:
        return np.array(self.mean, np.float32)

    @cached_property
    def direction(self) -> Array:
        return np.array(self.weights, np.float32)

    def closeness(self, cosines: Array) -> Array:
        """Of plain cosines."""
        floor = float(self.usual @ self.usual)
        return self.closeness_of_centred((cosines - floor) / (1 - floor + _TINY))

    def closeness_of_centred(self, cosines: Array) -> Array:
        """Of cosines that were taken about a mean, and so are near 0 for unrelated texts."""
        points = [-self.related, self.related, 1], [-_RELATED, _RELATED, 1]
        return np.asarray(np.interp(cosines, *points), np.float32)

    def prior(self, products: Array) -> Array:
        """From 0 to 1, for unit vectors that have these products with `direction`."""
        chance: Array = (1 + np.tanh((products + self.bias) / 2)) / 2  # the logistic function
        return chance


def file_name(model: str) -> str:
    return f"{model}_calibration.json"


@cache
def built_in(model: str, dimensions: int) -> Calibration | None:
    for file in files("library_of_context.search.models").iterdir():
        if file.name == file_name(model):
            found = msgspec.json.decode(file.read_bytes(), type=Calibration)
            return found if len(found.mean) == dimensions else None
    return None
