"""The rows of one commit, mapped from their file, and which of them have passed their checksums."""

import mmap
import os
import time
import weakref
from pathlib import Path

import numpy as np

from cbir_faiss.backends.folder import catalog
from cbir_faiss.backends.folder.files import prefetch
from cbir_faiss.backends.interface import Record
from cbir_faiss.cache import Cache
from cbir_faiss.errors import DamagedIndexError
from cbir_faiss.vectors.arrays import Rows, Slots

PREFETCHED = 3000  # about the rows of a one-shot query; after those, the system's read-ahead warms the file
TRUSTED_SECONDS = 60.0  # a failing disk changes bytes without changing the file's times
CLOCK_TICK_SECONDS = 0.02


class MappedRows:
    """The first `slots` rows of a file. Raises DamagedIndexError if it has fewer."""

    def __init__(self, path: Path, slots: int, width: int) -> None:
        self._path, self._bytes, self._row_bytes = path, slots * width * 2, width * 2
        self._map: mmap.mmap | None = None
        self.to_prefetch = PREFETCHED
        self.checked: Cache[int, Record] = Cache(100_000)
        """By slot, the records whose rows have passed their checksums."""
        self._checked_at, self._trusted_until = (0, 0), 0.0
        if slots:
            try:
                self._handle = os.open(path, os.O_RDONLY)
                weakref.finalize(self, os.close, self._handle).atexit = False
                self._map = mmap.mmap(self._handle, self._bytes, access=mmap.ACCESS_READ)
            except (FileNotFoundError, ValueError):
                raise self._cut_off() from None
        self.rows: Rows = np.frombuffer(self._map or b"", np.uint16).reshape(slots, width)

    def refresh(self) -> bool:
        """Forget the checked records if the file was written since. Return False if it was deleted or replaced.

        One look at the file's times costs far less than hashing each search's hits again.
        """
        if not self._map:
            return True
        status = os.fstat(self._handle)
        if status.st_size < self._bytes:  # touching a mapped page beyond the end would kill the process
            raise self._cut_off()
        times, now = (status.st_ctime_ns, status.st_mtime_ns), time.monotonic()
        if times != self._checked_at or now > self._trusted_until:
            # A write in the same tick of the file system's clock wouldn't show, so a fresh file is trusted less.
            age = abs(time.time() - max(status.st_ctime, status.st_mtime))
            self.checked = Cache(100_000)
            self._checked_at, self._trusted_until = times, now + min(age - CLOCK_TICK_SECONDS, TRUSTED_SECONDS)
        return status.st_nlink > 0

    def is_linked(self) -> bool:
        """Tell whether the mapped file still has a name."""
        return not self._map or os.fstat(self._handle).st_nlink > 0

    def read(self, slots: Slots, start: int, stop: int | None) -> Rows:
        """Return a copy of the values `start:stop` of the slots' rows."""
        if self.to_prefetch > 0 and self._map:
            prefetch(self._map, (slots[: self.to_prefetch] * self._row_bytes).tolist(), self._row_bytes)
            self.to_prefetch -= len(slots)
        return self.rows[slots, start:stop]

    def _cut_off(self) -> DamagedIndexError:
        return catalog.damaged(self._path.parent, f"{self._path.name} is missing or cut off")
