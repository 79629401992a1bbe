"""What a session knows of its thread, kept in step with the store. It can always be dropped."""

from propcache.api import cached_property

from library_of_context.actors.services import Services
from library_of_context.actors.session.desk import Desk
from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.actors.session.meter import Meter
from library_of_context.actors.session.prompts import Prompts
from library_of_context.actors.session.recall import Recall
from library_of_context.actors.session.requests import RequestLog
from library_of_context.actors.session.transcripts import Transcripts
from library_of_context.actors.users.notes import Notebook
from library_of_context.model.users import Note
from library_of_context.model.values import ThreadKey
from library_of_context.store.values import Seen


class LoadedThread:
    def __init__(self, services: Services, key: ThreadKey) -> None:
        self._services, self._key = services, key
        self.history = History(services.store, services.writer, services.indexing, key)
        self.requests = RequestLog(services.writer, key)
        self.fingerprints = Fingerprints(services.store, key, self.history.headers)
        self.recall = Recall(services, self.history)
        self.desk = Desk(self.history, self.recall)
        self.meter = Meter(services.store, services.writer, self.history)
        self.prompts = Prompts(
            self.history, self.requests, self.fingerprints, self.desk, self.meter
        )
        self.erasures = 0

    def catch_up(self) -> bool:
        """False if the thread has had an erasure, so that all of this must be dropped."""
        history, requests = self.history, self.requests
        history.expire_watermarks()
        seen = Seen(history.version, requests.seen, requests.author)
        if (changes := self._services.store.changes(self._key, seen)) is None:
            return True
        if history.version and changes.erasures != self.erasures:
            return False
        self.erasures = changes.erasures
        history.follow(changes)
        requests.follow(changes)
        self.fingerprints.expect_aliases()
        return True

    @property
    def awaits_a_reply(self) -> bool:
        """Whether the conversation is as it was at the last request."""
        last, history = self.requests.last, self.history
        return last is not None and last.path == history.state.runs(len(history.headers))

    def notebook(self) -> Notebook | None:
        store, writer, user_id = self._services.store, self._services.writer, self.history.user_id
        return Notebook(store, writer, self._key.collection, user_id) if user_id else None

    def notes(self) -> tuple[Note, ...]:
        """They are read each time: any thread of the user's may change them."""
        notebook = self.notebook()
        return tuple(note for note in notebook.read() if not note.hidden) if notebook else ()

    @cached_property
    def transcripts(self) -> Transcripts:
        return Transcripts(self._services.store, self.history, self.fingerprints, self.requests)

    def renewed(self) -> "LoadedThread":
        """A fresh copy after a failure. It drops what was staged, and keeps the index and desk."""
        new = LoadedThread(self._services, self._key)
        new.catch_up()
        if new.erasures == self.erasures:
            new.recall.past.index, new.desk.laid = self.recall.past.index, self.desk.laid
        return new

    @property
    def held_bytes(self) -> int:
        return self.history.stored.held_bytes + self.recall.held_bytes + self.prompts.held_bytes
