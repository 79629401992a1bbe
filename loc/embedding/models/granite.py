"""The default model: IBM's granite-embedding-97m-multilingual-r2 (Apache-2.0).

Any two of its vectors have a cosine of about 0.75, since most of each is one direction that they
all share. We subtract that, or eight bits a number would lose the differences that matter, and so
would the sign bits by which a large index is narrowed. Stored vectors depend on the direction in
`granite_mean.json`, so it must never change. `python -m bench fit` shows how it was made.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from library_of_context.embedding.models import modernbert
from library_of_context.embedding.models.hub import hub_file
from library_of_context.embedding.models.running import Embed, session

REPOSITORY = "ibm-granite/granite-embedding-97m-multilingual-r2"
REVISION = "d0638e6c9b1f30388df3fd3187951b547c422883"
MEAN_FILE = Path(__file__).with_name("granite_mean.json")
_MOST_TOKENS = 256  # it could take more, but a passage seldom has more and each one costs time


def download() -> list[str]:
    names = "config.json", "tokenizer.json", "model.safetensors"
    return [hub_file(REPOSITORY, REVISION, name) for name in names]


def as_published(config_file: str, tokenizer_file: str, weights_file: str) -> Embed:
    """It gives unit vectors, with the shared direction still in them."""
    config = json.loads(Path(config_file).read_bytes())
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    weights: Any = safe_open(weights_file, "numpy")
    model = session(modernbert.graph(weights, config, _MOST_TOKENS))
    window = modernbert.window_mask(config, _MOST_TOKENS)
    # This table is most of the file. It stays on the disk, and only the rows in use are read.
    table = weights.get_slice("embeddings.tok_embeddings.weight")

    def embed_one(text: str) -> Any:
        ids = tokenizer.encode(text).ids
        tokens = np.concatenate([table[token : token + 1] for token in ids]).astype(np.float32)
        feed = {"tokens": tokens[None], "window": window[..., : len(ids), : len(ids)]}
        first = model.run(None, feed)[0][0, 0]
        return first / np.linalg.norm(first)

    return lambda texts: np.array([embed_one(text) for text in texts])


def load(*files: str) -> Embed:
    embed, mean = as_published(*files), np.array(json.loads(MEAN_FILE.read_bytes()), np.float32)
    return lambda texts: embed(texts) - mean
