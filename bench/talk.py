"""Chat text for the load tests: synthetic, or the turns of a data set."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, cycle, islice, pairwise
from pathlib import Path

from bench.datasets import Turn, chats

DISTINCT = 4000
_MINILM = "Xenova/all-MiniLM-L6-v2"
_FIRST_WORD = 1996  # MiniLM's vocabulary lists its words from here on, the commonest first


def _vocabulary() -> list[str]:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tokenizers import Tokenizer

    file = _MINILM, "tokenizer.json"
    ids = Tokenizer.from_file(try_to_load_from_cache(*file) or hf_hub_download(*file)).get_vocab()
    return [w for w in sorted(ids, key=ids.get)[_FIRST_WORD:] if w.isascii() and w.isalpha()]


def _synthetic() -> Iterator[str]:
    """Words by Zipf's law, and a few rare ones that stay the topic for a dozen turns."""
    words, chance = _vocabulary(), random.Random(0)
    weights = list(accumulate(1 / rank for rank in range(2, len(words) + 2)))
    while True:
        topic = chance.sample(words, 8)
        for _ in range(12):
            length = min(200, 5 + int(chance.lognormvariate(2.9, 0.6)))
            said = chance.choices(words, cum_weights=weights, k=length)
            said += chance.choices(topic, k=1 + length // 8)
            chance.shuffle(said)
            yield " ".join(said).capitalize() + chance.choice(".?")


def _exchanges(paths: Sequence[Path]) -> Iterator[str]:
    """The user's and the assistant's by turns, so that each is sent in its own role."""
    for chat in chats(paths):
        for asked, reply in pairwise(chat.turns):
            if (asked.role, reply.role) == ("user", "assistant"):
                yield from (asked.text, reply.text)


class Talk:
    """History repeats a pool of texts, so that few need embedding. Timed messages are all new."""

    def __init__(self, paths: Sequence[Path] = (), distinct: int = DISTINCT) -> None:
        texts = list(_exchanges(paths) if paths else islice(_synthetic(), distinct * 5 // 4))
        held_out = 2 * max(1, len(texts) // 10)  # whole exchanges
        self.pool = texts[:-held_out][:distinct]
        # A data set's texts run out. One that comes again matches its old self, and recalls more.
        later = cycle(texts[-held_out:]) if paths else islice(_synthetic(), len(self.pool), None)
        self.fresh = (f"{text} {n}" for n, text in enumerate(later))
        self.note = (
            f"The chat is {'from a data set' if paths else 'synthetic'}, with "
            f"{sum(map(len, self.pool)) // len(self.pool)} characters a message. Stored history "
            f"repeats {len(self.pool):,} distinct texts, with their real vectors; "
            "every timed message is new, and is embedded in the run."
        )

    def history(self, events: int) -> Iterator[Turn]:
        return islice(map(Turn, cycle(("user", "assistant")), cycle(self.pool)), events)
