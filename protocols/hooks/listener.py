"""Let hooks call an MCP server, whose model is loaded, on a loopback port of its own.

One MCP server of a database listens. When it exits, another takes over.
"""

import asyncio
import threading

from library_of_context.log import log
from library_of_context.model.errors import ClosedError, LibraryError
from library_of_context.protocols.http.daemon import AnswerHook, application, serving
from library_of_context.protocols.http.tokens import new_token
from library_of_context.protocols.link import Link
from library_of_context.store.leaders import LeaderLock
from library_of_context.store.locations import Location

_STAND_BY_SECONDS = 1  # between attempts to take over from a server that has exited
_STOP_SECONDS = 60  # more than the daemon's own time to finish what is in progress


class Listener:
    def __init__(self, link: Link, database: Location, answer_hook: AnswerHook) -> None:
        self._link, self._database, self._answer_hook = link, database, answer_hook
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._run, name="library-of-context-Listener", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        try:
            self._link.runtime()
            while (lock := LeaderLock.attempt(self._database, "mcp")) is None:
                if self._stopping.wait(_STAND_BY_SECONDS):
                    return
            try:
                asyncio.run(self._serve(lock))
            finally:
                lock.release()
        except ClosedError:
            pass
        except LibraryError as error:  # each tool call will say the same
            log().error("database_unavailable", error=str(error))

    async def _serve(self, lock: LeaderLock) -> None:
        token = new_token()
        app = application(self._link.runtime(), token, answer_hook=self._answer_hook)
        async with serving(app, "127.0.0.1", 0) as url:
            lock.announce(url, token)
            await asyncio.to_thread(self._stopping.wait)

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)
