"""What a model's vectors mean, so that no threshold is tied to one model's cosines.

Unrelated texts have a cosine near 0 in one model and near 0.8 in another. *Closeness* is a cosine
moved to one scale for all: 0 for unrelated texts, 0.35 for a question and the message that answers
it, and 1 for the same text. A calibration also holds the *prior*: a linear model of how likely a
user's message is to matter in a later chat.

Any embedder is calibrated from the few sentences here, when it is loaded. The built-in ones have
a file from `python -m bench fit`, which fits them in the same way to thousands more.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Self

import msgspec
import numpy as np
from propcache.api import cached_property

from library_of_context.recall.column import Array
from library_of_context.recall.traits import Trait, traits_of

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
SAMPLES_LAST = tuple(text in PAIRS.values() for text in SAMPLES)

_RELATED = 0.35  # the closeness of a question and its answer; both built-in models are near it
# Bounds on their measured cosine. A toy embedder may give anything for sixteen pairs.
_LEAST_RELATED, _MOST_RELATED = 0.2, 0.7
_PENALTY = 0.3  # on large weights; it also makes a prior from few examples a timid one
_NEWTON_STEPS = 8  # it has converged by then
_TRAITS = np.array([Trait.FIRST_PERSON, Trait.ENDS_IN_A_QUESTION])  # features beside the vector
_TRAIT_SIZE = 0.3  # beside a unit vector, so that the penalty weighs on both alike
_TINY = 1e-6  # in place of a spread of zero


def _logistic_regression(features: Array, labels: Array) -> Array:
    """The weights, by Newton's method. Both classes count the same, however many each has."""
    share = np.where(labels, 1 / labels.mean(), 1 / (1 - labels.mean())) / 2
    weights, penalty = np.zeros(features.shape[1]), _PENALTY * np.eye(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = _logistic(features @ weights)
        slope = features.T @ (share * (chance - labels)) + penalty @ weights
        curvature = (features.T * (share * chance * (1 - chance))) @ features + penalty
        weights -= np.linalg.solve(curvature, slope)
    return weights


def _logistic(log_odds: Array) -> Array:
    chance: Array = (1 + np.tanh(log_odds / 2)) / 2
    return chance


def _trait_features(traits: Array) -> Array:
    features: Array = _TRAIT_SIZE * (traits[:, None] & _TRAITS > 0)
    return features


class Calibration(msgspec.Struct, dict=True, eq=False):
    mean: list[float]  # of the model's unit vectors
    related: float  # the cosine of a question and its answer, once the mean is allowed for
    weights: list[float]
    trait_weights: list[float]
    bias: float

    @classmethod
    def fit(
        cls,
        vectors: Array,
        texts: Sequence[str] = SAMPLES,
        last: Sequence[bool] = SAMPLES_LAST,
        confounders: Array | None = None,
    ) -> Self:
        """From the unit vectors of messages, which begin with the SAMPLES, and whether each lasts.

        `confounders` are columns that explain some labels, and that the prior must not learn.
        """
        questions, answers, _ = np.split(vectors, [len(PAIRS), 2 * len(PAIRS)])
        mean = vectors.mean(axis=0)
        floor = mean @ mean
        related = (np.vecdot(questions, answers).mean() - floor) / (1 - floor + _TINY)
        spread = np.sqrt(1 - floor + _TINY)
        traits = _trait_features(np.array([traits_of(text, "user") for text in texts]))
        columns = [(vectors - mean) / spread, traits, np.ones((len(texts), 1))]
        columns += [] if confounders is None else [confounders]
        fitted = _logistic_regression(np.hstack(columns), np.array(last))
        weights, of_traits, (bias, *_) = np.split(fitted, [len(mean), len(mean) + len(_TRAITS)])
        weights /= spread
        related = float(np.clip(related, _LEAST_RELATED, _MOST_RELATED))
        bias = float(bias - weights @ mean)
        return cls(mean.tolist(), related, weights.tolist(), of_traits.tolist(), bias)

    @classmethod
    @cache
    def neutral(cls, dimensions: int) -> Self:
        """For a search that has no embedder."""
        return cls([0.0] * dimensions, _RELATED, [0.0] * dimensions, [3.0, -3.0], 0.0)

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

    def prior(self, products: Array, traits: Array) -> Array:
        """From 0 to 1, for messages whose unit vectors have these products with `direction`."""
        return _logistic(products + _trait_features(traits) @ self.trait_weights + self.bias)


def file_name(model: str) -> str:
    return f"{model}_calibration.json"


@cache
def built_in(model: str, dimensions: int) -> Calibration | None:
    for file in files("library_of_context.embedding.models").iterdir():
        if file.name == file_name(model):
            found = msgspec.json.decode(file.read_bytes(), type=Calibration)
            return found if len(found.mean) == dimensions else None
    return None
