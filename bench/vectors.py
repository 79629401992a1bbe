"""A built-in model's vectors, kept on disk so that no text is embedded twice."""

import hashlib
from pathlib import Path

import apsw
import numpy as np

from library_of_context.embedding.embedders import DEFAULT, named

DIMENSIONS = 384


class CachedModel:
    """An embedder for any system. Its vectors are those of one of our built-in models."""

    dimensions = DIMENSIONS

    def __init__(self, folder: Path, name: str = DEFAULT) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.name = name  # so that it has its calibration, and can open a database that this filled
        self._model = named(name).load()
        self._db = apsw.Connection(str(folder / f"{name}.sqlite"))
        self._db.set_busy_timeout(60_000)
        self._db.execute(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS vectors (hash BLOB PRIMARY KEY, data BLOB NOT NULL)"""
        ).fetchall()

    def embed(self, texts: list[str]) -> list[np.ndarray]:
        return [np.frombuffer(self._data(text), np.float32) for text in texts]

    def one(self, text: str) -> list[float]:
        return self.embed([text])[0].tolist()

    def _data(self, text: str) -> bytes:
        key = hashlib.sha256(text.encode()).digest()
        if data := self._db.execute("SELECT data FROM vectors WHERE hash = ?", (key,)).get:
            return data
        (vector,) = self._model([text])
        data = (vector / np.linalg.norm(vector)).astype(np.float32).tobytes()
        self._db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (key, data))
        return data
