"""Open a file that may be compressed, as Codex compresses its older rollouts."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from library_of_context.model.errors import InputError
from library_of_context.zstd import zstd

_OPENERS: dict[bytes, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    b"\x28\xb5\x2f\xfd": zstd.ZstdFile,
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"\xfd7zXZ": lzma.LZMAFile,
    b"BZh": bz2.BZ2File,
}
_DAMAGED = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)
# A rollout repeats its instructions at every turn, and may pack a few hundred times over.
_MOST_INFLATION = 1000
_BUFFER_BYTES = 2**16  # each refill is a call into Python, so the default is too small
_ALWAYS_UNPACKED_BYTES = 16 * 2**20  # so little is harmless, however well it packs


class _Source(io.RawIOBase):
    """A file's unpacked bytes."""

    def __init__(self, file: io.BufferedReader) -> None:
        start = file.peek(max(map(len, _OPENERS)))
        opener = next((each for magic, each in _OPENERS.items() if start.startswith(magic)), None)
        self._file, self._unpacked = file, opener(file) if opener else file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._unpacked.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._unpacked.readinto1(buffer)
        except (*_DAMAGED, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # bz2 reports damage with no number
                raise
            raise InputError("its compressed data is damaged or cut short. Copy it again") from None
        if self._unpacked.tell() > _ALWAYS_UNPACKED_BYTES + _MOST_INFLATION * self._file.tell():
            raise InputError("it is packed like no transcript. If you trust it, unpack it first")
        return count


@contextmanager
def unpacked(path: Path) -> Iterator["io.BufferedReader[_Source]"]:
    with path.open("rb") as file, io.BufferedReader(_Source(file), _BUFFER_BYTES) as reader:
        yield reader
