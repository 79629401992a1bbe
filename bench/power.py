"""Simulate a loss of power with a VFS that knows what has been synced."""

import multiprocessing
import random
import shutil
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import apsw

from bench.ledger import FAULTS, Hashed, Ledger, work
from bench.operations import perform
from bench.places import DATABASE
from library_of_context import LibraryError, LibraryOfContext, ops

_SECTOR = 4096
_WRITES_A_CUT = 150  # on average; a commit makes about twenty
_CUTS_A_DATABASE = 25  # then a new one is begun, so that copies stay small


class _Disk:
    """One file: what is synced, and the writes since. A write with no data is a truncation."""

    def __init__(self) -> None:
        self.synced = bytearray()
        self.since: list[tuple[int, bytes | None]] = []

    @staticmethod
    def _apply(image: bytearray, changes: list[tuple[int, bytes | None]]) -> bytearray:
        for offset, data in changes:
            image.extend(bytes(max(0, offset - len(image))))
            image[offset : offset + len(data) if data else None] = data or b""
        return image

    def sync(self) -> None:
        self._apply(self.synced, self.since)
        self.since = []

    def after_a_cut(self, chance: random.Random) -> bytearray:
        share = chance.choice([0, 0.5, 0.9, 1])
        reached = [change for change in self.since if chance.random() < share]
        chance.shuffle(reached)
        return self._apply(bytearray(self.synced), reached)


class _Recorder(apsw.VFS):
    def __init__(self, folder: Path, seed: int, *, honours_sync: bool) -> None:
        super().__init__("recorder", "", makedefault=True)
        self._chance, self._lock = random.Random(seed), threading.Lock()
        self.honours_sync = honours_sync
        self.begin(folder)

    def begin(self, folder: Path) -> None:
        self._live, self.ledger = folder, Ledger()
        self._disks: dict[str, _Disk] = {}
        self.copies: list[tuple[dict[str, bytearray], Ledger]] = []

    def xOpen(self, name: Any, flags: list[int]) -> apsw.VFSFile:
        path = Path(name.filename() if isinstance(name, apsw.URIFilename) else name or "")
        if path.parent != self._live:
            return apsw.VFSFile(apsw.vfs_names()[1], name, flags)
        return _File(self, self._disks.setdefault(path.name, _Disk()), name, flags)

    def xDelete(self, filename: str, syncdir: bool) -> None:
        if Path(filename).parent == self._live:
            self._disks.pop(Path(filename).name, None)
        super().xDelete(filename, syncdir)

    def note(self, disk: _Disk, offset: int, data: bytes | None) -> None:
        with self._lock:
            while data and (room := _SECTOR - offset % _SECTOR) < len(data):
                disk.since.append((offset, data[:room]))
                offset, data = offset + room, data[room:]
            disk.since.append((offset, data))
            if self._chance.randrange(_WRITES_A_CUT) == 0:
                files = {name: d.after_a_cut(self._chance) for name, d in self._disks.items()}
                self.copies.append((files, Ledger(self.ledger.next_of)))


class _File(apsw.VFSFile):
    def __init__(self, recorder: _Recorder, disk: _Disk, name: Any, flags: list[int]) -> None:
        super().__init__(apsw.vfs_names()[1], name, flags)
        self._recorder, self._disk = recorder, disk

    def xWrite(self, data: bytes, offset: int) -> None:
        self._recorder.note(self._disk, offset, bytes(data))
        super().xWrite(data, offset)

    def xTruncate(self, newsize: int) -> None:
        self._recorder.note(self._disk, newsize, None)
        super().xTruncate(newsize)

    def xSync(self, flags: int) -> None:
        if self._recorder.honours_sync:
            self._disk.sync()


def _faults_of(
    copy: Path, files: dict[str, bytearray], ledger: Ledger, seconds: float
) -> Counter[str]:
    copy.mkdir()
    for name, image in files.items():
        (copy / name).write_bytes(image)
    try:
        with LibraryOfContext(copy / DATABASE, embedder=Hashed()) as library:
            settled = perform(library, ops.Settle, timeout_seconds=seconds)
        return ledger.faults(copy / DATABASE) + Counter({"Left unindexed": not settled})
    except (LibraryError, ValueError):  # the second is for a row that holds nonsense
        return Counter({"Failed checks": 1})
    finally:
        shutil.rmtree(copy)


def _run(folder: Path, cuts: int, seed: int, honours_sync: bool) -> dict[str, int]:
    from library_of_context.actors import indexer

    indexer._LEASE_SECONDS = 0.1  # or each copy would wait seconds for the leases in it to end
    recorder, found = _Recorder(folder, seed, honours_sync=honours_sync), Counter[str]()
    patience = 60 if honours_sync else 1  # seconds; a damaged copy may never finish its indexing
    while (left := cuts - found["Failures"]) > 0:
        recorder.begin(live := folder / f"live-{left}")
        with LibraryOfContext(live / DATABASE, embedder=Hashed()) as library:
            for number in work(library, 0, 0):
                recorder.ledger.acknowledge(0, number)
                found["Acknowledged writes"] += 1
                if len(recorder.copies) >= min(left, _CUTS_A_DATABASE):
                    break
        for files, ledger in recorder.copies[:left]:
            found += _faults_of(folder / "copy", files, ledger, patience) + Counter(["Failures"])
    return {name: int(found[name]) for name in ("Failures", "Acknowledged writes", *FAULTS)}


def power_cuts(
    folder: Path, cuts: int, seed: int = 0, *, honours_sync: bool = True
) -> dict[str, int]:
    """In a process of its own, as the VFS becomes SQLite's default there. A disk that does not
    honour a sync shows that the check can fail.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        return apart.submit(_run, folder.resolve(), cuts, seed, honours_sync).result()
