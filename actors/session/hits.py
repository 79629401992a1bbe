"""The hits on a request's desk.

Between two cuts, a request carries every frame that the last one had, often a hundred passages.
Their hits are made once, and given to the caller again with each request.
"""

from library_of_context.actors.session.results import as_hits
from library_of_context.model.plain import Json, copied_object
from library_of_context.model.refs import Place
from library_of_context.model.values import SearchHit, ThreadKey
from library_of_context.paging.frames import Frame


class RequestHits:
    def __init__(self, thread: ThreadKey) -> None:
        self._thread = thread
        self._forget()

    def _forget(self) -> None:
        self._frames: list[Frame] = []
        self._hits: dict[Place, SearchHit] = {}
        # A hit is frozen but for its metadata. If a caller has changed any, these two differ.
        self._metadata: dict[Place, Json] = {}
        self._metadata_as_made: dict[Place, Json] = {}

    def of(self, frames: list[Frame]) -> list[SearchHit]:
        """One for each source, the newest frame's first. `frames` are in the request's order."""
        is_extended = frames[: len(self._frames)] == self._frames
        if not is_extended or self._metadata != self._metadata_as_made:
            self._forget()
        passages = [p for made in reversed(frames[len(self._frames) :]) for p in made.passages]
        sources = dict.fromkeys(passage.ref.place for passage in passages)
        if any(source in self._hits for source in sources):  # it has older parts too
            passages = [
                p for made in reversed(frames) for p in made.passages if p.ref.place in sources
            ]
        new = dict(zip(sources, as_hits(self._thread, passages), strict=True))
        for source, hit in new.items():
            self._hits.pop(source, None)
            self._metadata[source] = hit.record.metadata
            self._metadata_as_made[source] = copied_object(hit.record.metadata)
        self._frames, self._hits = [*frames], new | self._hits
        return [*self._hits.values()]
