"""The records of a thread's requests. The next request starts from the last one."""

import secrets
from collections.abc import Iterable

from library_of_context.actors.writer import Writes
from library_of_context.model.values import ThreadKey
from library_of_context.paging.records import Request, decode_request, encode_request
from library_of_context.store.values import ThreadChanges
from library_of_context.store.writes import RecordRequest
from library_of_context.text.redaction import redacted

_AUTHOR_BITS = 62  # it must fit a signed 64-bit column, in which 0 stands for no author


class RequestLog:
    def __init__(self, writer: Writes, key: ThreadKey) -> None:
        self._writer, self._key = writer, key
        self.author = 1 + secrets.randbits(_AUTHOR_BITS)  # tells our records from other sessions'
        self.seen = 0
        self.last: Request | None = None
        self._erasures = 0
        self._system: dict[int, str] = {}  # the last request's, redacted

    def follow(self, changes: ThreadChanges) -> None:
        self.seen, self._erasures = changes.requests, changes.erasures
        if changes.last_request:
            self.last = decode_request(changes.last_request)

    def keep(
        self,
        request: Request,
        system: dict[int, str],
        aliases: Iterable[tuple[int, int]],
        *,
        durable: bool,
    ) -> None:
        """Unless it is `durable`, the record may be lost with the power.

        System text is kept only to be shown by `inspect`, so it never needs its credentials.
        """
        self._system = {
            code: self._system.get(code) or redacted(text) for code, text in system.items()
        }
        record = encode_request(request)
        write = RecordRequest(
            self._key, self._erasures, self.author, record, self._system, tuple(aliases)
        )
        self._writer.commit(write, durable=durable)
        self.last = request
