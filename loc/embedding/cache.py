"""Vectors that were made before: a few in memory, and optionally many in Redis.

Keys are hashes of the text. Losing either tier changes no result.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from cachetools import LRUCache

from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

_LOCAL_VECTORS = 2048  # a user's message is embedded as a query, and moments later as an event
_ERASED_KEYS = 100_000  # far more texts than can be with the embedder at one time
_KEEP_SECONDS = 7 * 86_400  # in Redis, so that it needs no eviction policy
_TIMEOUT_SECONDS = 0.5  # with a slower server, embedding again is as quick
_REST_SECONDS = 5  # after a failure, so that a dead server slows nothing down


def _key(text: str) -> str:
    return f"library-of-context:{hashlib.sha256(text.encode()).hexdigest()}"


class VectorCache:
    def __init__(self, redis_url: str | None) -> None:
        self._lock = threading.Lock()
        self._redis_lock = threading.Lock()
        self._local: LRUCache[tuple[str, str], bytes] = LRUCache(_LOCAL_VECTORS)
        # An embedding that was under way at an erasure must not put these back.
        self._erased: LRUCache[str, bool] = LRUCache(_ERASED_KEYS)
        self._undeleted: set[str] = set()
        self._resting_until = 0.0
        self._hits = 0
        self._redis: Any = None
        if redis_url:
            try:
                import redis
                from redis.backoff import NoBackoff
                from redis.retry import Retry

                self._redis = redis.Redis.from_url(
                    redis_url,
                    socket_timeout=_TIMEOUT_SECONDS,
                    socket_connect_timeout=_TIMEOUT_SECONDS,
                    retry=Retry(NoBackoff(), 1),
                )
            except ImportError:
                raise InputError(
                    "A Redis URL needs the `redis` extra. "
                    'In a clone of library-of-context, run: pip install ".[redis]"'
                ) from None
            except ValueError:
                raise InputError("The Redis URL must look like redis://host:port/0.") from None

    def get(self, model: str, texts: Sequence[str], *, shared: bool) -> dict[str, bytes]:
        keys = {text: _key(text) for text in texts}
        with self._lock:
            found = {text: v for text, key in keys.items() if (v := self._local.get((model, key)))}
        if shared and (missing := [text for text in keys if text not in found]):
            values = self._remotely(lambda pipe: [pipe.hget(keys[text], model) for text in missing])
            remote = {
                text: value for text, value in zip(missing, values or (), strict=False) if value
            }
            self._hits += len(remote)
            found |= remote
        return found

    def put(self, model: str, vectors: Mapping[str, bytes], *, shared: bool) -> None:
        """Only stored passages are `shared`: nothing would ever erase a query from Redis."""
        keyed = {_key(text): vector for text, vector in vectors.items()}
        with self._lock:
            self._local.update({(model, k): v for k, v in keyed.items() if k not in self._erased})

        def write(pipe: Any) -> None:
            for key in (key for key in keyed if key not in self._erased):
                pipe.hset(key, model, keyed[key]).expire(key, _KEEP_SECONDS)

        if shared:
            self._remotely(write)

    def erase(self, texts: Iterable[str]) -> None:
        keys = {_key(text) for text in texts}
        with self._redis_lock, self._lock:
            self._local.clear()
            self._erased.update(dict.fromkeys(keys, True))
            if self._redis:
                self._undeleted |= keys
                self._resting_until = 0.0
        self._remotely(lambda _: None)

    def _remotely(self, queue: Callable[[Any], object]) -> list[Any] | None:
        """Run queued commands, then any deletions that Redis has missed. None if it is away."""
        if not self._redis or time.monotonic() < self._resting_until:
            return None
        from redis import RedisError

        with self._redis_lock:
            pipe = self._redis.pipeline(transaction=False)
            queue(pipe)
            if self._undeleted:
                pipe.delete(*self._undeleted)
            try:
                replies: list[Any] = pipe.execute()
            except (RedisError, OSError):
                self._resting_until = time.monotonic() + _REST_SECONDS
                return None
            self._undeleted.clear()
            return replies

    def status(self) -> Json | None:
        if not self._redis:
            return None
        reachable = self._remotely(lambda pipe: pipe.ping()) is not None
        return {"state": "ok" if reachable else "unreachable", "hits": self._hits}

    def close(self) -> None:
        if self._redis:
            self._redis.close()
