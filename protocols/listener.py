"""Let other programs join an owner that is not a daemon, on a loopback port of its own."""

import threading

from library_of_context.actors.runtime import Runtime
from library_of_context.protocols.tokens import new_token


class Listener:
    def __init__(self, runtime: Runtime, after_seconds: float) -> None:
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._run,
            args=(runtime, after_seconds),
            name="library-of-context-Listener",
            daemon=True,
        )
        self._thread.start()

    def _run(self, runtime: Runtime, after_seconds: float) -> None:
        if self._stopping.wait(after_seconds):
            return
        import asyncio

        from library_of_context.protocols.daemon import application, serving

        async def serve() -> None:
            token = new_token()
            async with serving(application(runtime, token), runtime, token, "127.0.0.1", 0):
                while not self._stopping.is_set():
                    await asyncio.sleep(0.05)

        asyncio.run(serve())

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(60)
