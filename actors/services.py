"""What the actors that answer operations may call on. Waiting goes one way, towards these."""

from dataclasses import dataclass

from library_of_context.actors.embedding.client import Embeddings
from library_of_context.actors.erasing import Eraser
from library_of_context.actors.indexer import Indexing
from library_of_context.actors.registry import Registry
from library_of_context.actors.writer import Writes
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.limits import RuntimeSettings
from library_of_context.store.store import Store


@dataclass(frozen=True)
class Services:
    settings: RuntimeSettings
    store: Store  # for reading
    writer: Writes
    embeddings: Embeddings
    indexing: Indexing
    eraser: Eraser
    user_searches: Registry[CorpusKey]
    shelves: Registry[str]  # by collection
    index_bytes: int  # the most that one index may take with whole vectors
