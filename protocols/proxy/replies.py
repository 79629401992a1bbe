"""Read the model's reply and its usage out of a provider's response as it is relayed."""

import json
import re

from library_of_context.dialects.exchange import Endpoint, Overflow, Reply

_DATA = re.compile(rb"^data: ?(.*)$", re.MULTILINE)
_MOST_BYTES = 32 * 2**20  # of a response that are kept to be read; all of it is relayed


class Tap:
    def __init__(self, endpoint: Endpoint, *, streamed: bool) -> None:
        self._endpoint, self._streamed, self._data = endpoint, streamed, bytearray()

    def feed(self, chunk: bytes) -> None:
        if len(self._data) < _MOST_BYTES:
            self._data += chunk

    def _events(self) -> list[bytes]:
        texts = _DATA.findall(self._data) if self._streamed else [bytes(self._data)]
        return [text for text in texts if text.strip() != b"[DONE]"]

    def reply(self) -> Reply:
        """Nothing, for a response that broke off or that we cannot read. Nothing is lost by that:
        the host's next request holds the reply too.
        """
        try:
            return self._endpoint.reply([json.loads(text) for text in self._events()])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return Reply([])

    def overflow(self) -> Overflow | None:
        """A stream that began well may end in this error."""
        try:
            last = json.loads(self._events()[-1])
            error = last.get("response", last).get("error")
        except (ValueError, LookupError, AttributeError, RecursionError):
            return None
        return self._endpoint.overflow(json.dumps(error))
