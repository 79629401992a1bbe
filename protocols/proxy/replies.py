"""Read the model's reply and its usage out of a provider's response as it is relayed."""

import json
import re
from typing import Any

from library_of_context.dialects.exchange import Endpoint, Reply
from library_of_context.dialects.refusals import Refusal, refusal_in
from library_of_context.model.plain import Json

_DATA = re.compile(rb"^data: ?(.*)$", re.MULTILINE)
_JSON = re.compile(rb"\s*[{\[]")
_MOST_BYTES = 32 * 2**20  # of a response that are kept to be read; all of it is relayed
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Tap:
    """A copy of a response's body, which is read once the response has ended."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._data = endpoint, bytearray()

    def feed(self, chunk: bytes) -> None:
        if len(self._data) < _MOST_BYTES:
            self._data += chunk

    def _events(self) -> list[Any]:
        """The body tells its own form, as some back ends send no `Content-Type`."""
        if _JSON.match(self._data):
            whole = json.loads(self._data)
            return whole if isinstance(whole, list) else [whole]  # Gemini may stream an array
        texts = (text.strip() for text in _DATA.findall(self._data))
        return [json.loads(text) for text in texts if text not in (b"", b"[DONE]")]

    def reply(self) -> Reply:
        """Nothing, for a response that broke off or that we cannot read. Nothing is lost by that:
        the host's next request holds the reply too.
        """
        try:
            return self._endpoint.reply(self._events())
        except _UNREADABLE:
            return Reply([])

    def usage(self) -> Json | None:
        """OpenAI also bills a response that was cut short, or in which its own tools ran."""
        try:
            last = self._events()[-1]
            usage = last.get("response", last).get("usage")
        except _UNREADABLE:
            return None
        return usage if isinstance(usage, dict) else None

    def refusal(self) -> Refusal | None:
        """A stream with the status 200 may still end in a refusal."""
        try:
            last = self._events()[-1]
            error = last if last.get("type") == "error" else last.get("response", last)["error"]
        except _UNREADABLE:
            return None
        return refusal_in(json.dumps(error))
