"""Embedders by name. Making one is instant; its model loads inside an actor."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol
from urllib.parse import urlsplit

from library_of_context.embedding.models.running import Embed, load
from library_of_context.model.errors import InputError

BUILT_IN = DEFAULT, _ = "granite", "minilm"  # the first is for a new database
NAMES = "granite, minilm, st:<model or folder>, ollama:<model> or none"
_DIMENSIONS = 384  # of a built-in model's vectors
_OLLAMA_SECONDS = 120  # its first call loads the model
_LATIN = re.compile(r"[A-Za-z\u00c0-\u024f\u1e00-\u1eff]")
_OTHER_LETTERS = re.compile(r"[^\W\d_A-Za-z\u00c0-\u024f\u1e00-\u1eff]")
_VIETNAMESE = re.compile(r"[đơư\u1ea0-\u1ef9]", re.IGNORECASE)  # letters that give it away
_ACCENTED = 0.13  # of its letters, twice this have accents; a name in an English sentence has fewer


class Embedder(Protocol):
    """What a caller's own embedder needs. It is called from one thread at a time."""

    @property
    def dimensions(self) -> int: ...

    def embed(self, texts: list[str], /) -> Sequence[Sequence[float]] | Any:
        """One vector for each text."""


@dataclass(frozen=True)
class EmbedderSpec:
    name: str
    load: Callable[[], Embed]
    dimensions: int | None = None  # None: whatever the model gives
    concurrent: bool = False

    def reads(self, text: str) -> bool:
        """Whether the model's vector for the text means anything.

        MiniLM knows only the Latin script. It puts all Greek, Hindi, Arabic or Thai
        close together, so such a query is better served by its words alone. So is Vietnamese,
        whose words differ by the accents that the model drops.
        """
        if self.name != "minilm" or text.isascii():
            return True
        latin = _LATIN.findall(text := unicodedata.normalize("NFC", text))
        accented = sum(not letter.isascii() for letter in latin)
        if accented > _ACCENTED * len(latin) and _VIETNAMESE.search(text):
            return False
        return len(latin) >= len(_OTHER_LETTERS.findall(text))


Choice = EmbedderSpec | Literal["the database's", "none"]


def _sentence_transformers(name: str) -> Embed:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ImportError(
            'it needs the `models` extra: in a clone of library-of-context, pip install ".[models]"'
        ) from None
    return partial(SentenceTransformer(name).encode, show_progress_bar=False)


def _ollama(model: str) -> Embed:
    import urllib.request  # slow to import, and every command loads this module

    host = os.environ.get("OLLAMA_HOST", "127.0.0.1").rstrip("/")
    if "://" not in host:
        host = f"http://{host}{'' if urlsplit(f'//{host}').port else ':11434'}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def embed(texts: list[str]) -> Any:
        body = json.dumps({"model": model, "input": texts}).encode()
        request = urllib.request.Request(
            f"{host}/api/embed", body, {"Content-Type": "application/json"}
        )
        with opener.open(request, timeout=_OLLAMA_SECONDS) as response:
            return json.load(response)["embeddings"]

    return embed


def named(name: str) -> EmbedderSpec | None:
    """None if it is no model's name, as for an embedder that a program gave as an object."""
    match name.partition(":"):
        case (_, "", "") if name in BUILT_IN:
            return EmbedderSpec(name, partial(load, name), _DIMENSIONS, concurrent=True)
        case ("st", ":", model) if model:
            return EmbedderSpec(name, partial(_sentence_transformers, model))
        case ("ollama", ":", model) if model:
            return EmbedderSpec(name, partial(_ollama, model), concurrent=True)
    return None


def choice(embedder: Embedder | str | None) -> Choice:
    """From what a caller gave."""
    if embedder is None:
        embedder = os.environ.get("LIBRARY_OF_CONTEXT_EMBEDDER") or None
    if embedder is None:
        return "the database's"
    if not isinstance(embedder, str):
        size = getattr(embedder, "dimensions", None)
        if not callable(getattr(embedder, "embed", None)) or not isinstance(size, int) or size < 1:
            raise InputError("An embedder needs a positive `dimensions` and `embed(texts)`.")
        own = embedder
        return EmbedderSpec(str(getattr(own, "name", type(own).__name__)), lambda: own.embed, size)
    if embedder == "none":
        return "none"
    if spec := named(embedder):
        return spec
    raise InputError(f"Unknown embedder {embedder!r}. Use {NAMES}.")
