"""The flags that every program of ours takes."""

from dataclasses import dataclass
from pathlib import Path

from library_of_context.store.locations import Location, side_path


@dataclass(frozen=True)
class Config:
    database: Location
    namespace: str = "default"
    redis_url: str | None = None
    ram_bytes: int = 256 * 2**20
    embedder: str | None = None  # None for the database's own

    @property
    def token_file(self) -> Path:
        return side_path(self.database, ".daemon-token")
