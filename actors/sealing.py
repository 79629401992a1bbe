"""Build the segments of an index, and store them."""

from library_of_context.actors.embedding.calls import current_model
from library_of_context.actors.writer import Writes
from library_of_context.model.corpus import CorpusKey
from library_of_context.recall.index import VERSION, Index
from library_of_context.store import writes
from library_of_context.store.store import Store
from library_of_context.store.values import Outline, Unsealed


def seal(store: Store, writer: Writes, place: Unsealed) -> None:
    """With the vectors that the store's model has made so far. A later one undoes it."""
    current = current_model(store)
    model, dimensions = (current.id, len(current.probe) // 2) if current else (0, 0)
    cursor, texts, vectors = store.texts_in(place.corpus, place, model)
    index = Index(of_books=place.corpus.holds_books, model=model)
    data = index.seal(texts, vectors, dimensions) if texts else None
    writer.commit(writes.SaveSegment(place, cursor, VERSION, data), durable=False)


def seal_unbuilt(store: Store, writer: Writes, corpus: CorpusKey, outline: Outline) -> None:
    for segment in outline.unbuilt:
        seal(store, writer, Unsealed(corpus, segment.first, segment.last))


def seal_after(store: Store, writer: Writes, corpus: CorpusKey, after: int) -> int | None:
    """The next few that are not built. Returns the key to go on after, if there are more."""
    outline = store.outline(corpus, VERSION, after)
    seal_unbuilt(store, writer, corpus, outline)
    return None if outline.is_last else outline.segments[-1].last
