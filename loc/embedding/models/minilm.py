"""The light model: all-MiniLM-L6-v2 in eight bits. It knows English, and only the Latin script."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from library_of_context.embedding.models.hub import hub_file
from library_of_context.embedding.models.running import Embed, session

REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_MOST_TOKENS = 256  # what the model's card gives for one text


def download() -> list[str]:
    names = "tokenizer.json", "onnx/model_quantized.onnx"
    return [hub_file(REPOSITORY, REVISION, name) for name in names]


def load(tokenizer_file: str, model_file: str) -> Embed:
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    model = session(model_file)

    def embed_one(text: str) -> Any:
        # One at a time: the int8 model scales by batch, so a batch would change a text's vector.
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return model.run(None, feed)[0][0].sum(axis=0)  # the mean's direction, which is all we use

    return lambda texts: [embed_one(text) for text in texts]
