"""Verified copies: every file is sketched, likely pairs are aligned, and their pixels are compared."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import product

import numpy as np
import xxhash
from threadpoolctl import threadpool_limits

from cbir_faiss.errors import ImageError
from cbir_faiss.images.decode import decode_frame, read_header
from cbir_faiss.images.names import is_raw_name
from cbir_faiss.matching.duplicates.alignment import Alignment, rough_alignment
from cbir_faiss.matching.duplicates.comparison import Verdict, compare
from cbir_faiss.matching.duplicates.files import File
from cbir_faiss.matching.duplicates.grouping import gather
from cbir_faiss.matching.duplicates.pairs import likely_pairs
from cbir_faiss.matching.duplicates.picture import Picture
from cbir_faiss.matching.duplicates.report import IDENTICAL, KEEP, Member
from cbir_faiss.matching.duplicates.sketch import Sketch, sketches
from cbir_faiss.models import OnProgress
from cbir_faiss.processes import usable_cores

LARGE_FILE = 200_000  # bytes. Decoding such a file mostly runs without the GIL, so it is worth a thread.
DECODED = 12  # pictures kept in memory


class Copies:
    """The copies among `files`. Files that can't be read are noted in `left_out`."""

    def __init__(self, files: list[File], left_out: dict[str, str], progress: OnProgress) -> None:
        self._left_out, self._progress = left_out, progress
        self._steps = len(files)  # for reading, and as many again for comparing
        self._twins: dict[File, list[File]] = {}
        """For one file of each content, the others that have the same bytes."""
        self._sketches: dict[File, list[Sketch]] = {}
        self._picture, self._verdict = lru_cache(DECODED)(self._decode), cache(self._compare)
        with threadpool_limits(1):  # BLAS threads would double the CPU time
            self._read(files)

    def within(self) -> list[list[Member]]:
        """Return the groups, each with the file to keep first."""
        spares = gather(
            self._pairs(), lambda one, other: verdict.kept if (verdict := self._between(one, other)) else None
        )
        taken = {spare for group in spares.values() for spare in group}
        firsts = [file for file, twins in self._twins.items() if file not in taken and (twins or file in spares)]
        return self._groups({first: spares.get(first, []) for first in firsts})

    def of_indexed(self) -> list[list[Member]]:
        """Return groups of an indexed image and the outside files that it stands for."""
        for twins in self._twins.values():
            twins[:] = [twin for twin in twins if twin.is_outside]
        spares: dict[File, list[File]] = {file: [] for file in self._twins if not file.is_outside}
        found: set[File] = set()
        for pair in self._pairs():
            indexed, outside = sorted(pair, key=lambda file: file.is_outside)
            if indexed.is_outside or not outside.is_outside or outside in found:
                continue
            if (verdict := self._between(indexed, outside)) and verdict.kept is indexed:
                spares[indexed].append(outside)
                found.add(outside)
        return self._groups({first: others for first, others in spares.items() if others or self._twins[first]})

    def _read(self, files: list[File]) -> None:
        """Find the files with equal bytes, and sketch one of each. A RAW file is compared by its bytes alone."""
        firsts: dict[object, File] = {}
        running: dict[File, Future[list[Sketch]]] = {}
        cores = usable_cores()
        with ThreadPoolExecutor(cores) as pool:
            for done, file in enumerate(sorted(files, key=lambda file: file.seniority)):
                self._progress(done, 2 * self._steps)
                try:
                    content = file.read()
                    # An image without a file is known by its small copy, which says nothing of its size.
                    first = firsts.setdefault((xxhash.xxh3_128_digest(content), None if file.path else file.size), file)
                    self._twins.setdefault(first, []).extend([] if first is file else [file])
                    if first is file and not is_raw_name(str(file.path)):
                        if len(content) < LARGE_FILE:
                            self._sketches[file] = sketches(content)
                        else:
                            running[file] = pool.submit(sketches, content)
                except ImageError as error:
                    self._left_out[file.id] = str(error)
                self._collect(running, 2 * cores)
            self._collect(running, 0)

    def _collect(self, running: dict[File, Future[list[Sketch]]], most: int) -> None:
        while len(running) > most:
            file = next(iter(running))
            try:
                self._sketches[file] = running.pop(file).result()
            except ImageError as error:
                self._left_out[file.id] = str(error)

    def _pairs(self) -> Iterator[tuple[File, File]]:
        """Yield the likely pairs. Those of one picture come together, and those of large files early."""
        files = sorted(self._sketches, key=lambda file: (-np.prod(file.size or 0), -file.length, file.id))
        owners = [file for file in files for _ in self._sketches[file]]
        positions = likely_pairs([sketch for file in files for sketch in self._sketches[file]])
        pairs = list(dict.fromkeys((owners[a], owners[b]) for a, b in positions if owners[a] is not owners[b]))
        for done, pair in enumerate(pairs):
            self._progress(self._steps + done * self._steps // len(pairs), 2 * self._steps)
            yield pair
        self._progress(2 * self._steps, 2 * self._steps)

    def _between(self, one: File, other: File) -> Verdict | None:
        return self._verdict(one, other) if one.seniority < other.seniority else self._verdict(other, one)

    def _compare(self, first: File, second: File) -> Verdict | None:
        guess: Alignment | None = None
        for pair in product(self._sketches[first], self._sketches[second]):
            if guess := rough_alignment(*pair):
                break
        if guess and (one := self._picture(first)) and (other := self._picture(second)):
            try:
                return compare(one, other, guess)
            except ImageError:  # a later frame is damaged, so nothing is known of it
                return None
        return None

    def _decode(self, file: File) -> Picture | None:
        try:
            return Picture(file, self._sketches[file][0])
        except ImageError as error:
            self._left_out[file.id] = str(error)
            return None

    def _groups(self, spares: dict[File, list[File]]) -> list[list[Member]]:
        groups = []
        for first, others in spares.items():
            group = self._members(first, KEEP)
            for other in sorted(others, key=lambda file: (-file.length, file.id)) if group else ():
                verdict = self._between(first, other)
                assert verdict
                group += self._members(other, ", ".join(verdict.changes))
            groups.append(group)
        return sorted((group for group in groups if len(group) > 1), key=lambda group: group[0].id)

    def _members(self, file: File, relation: str) -> list[Member]:
        """Return a file and its twins, or nothing if it has changed meanwhile."""
        try:
            content = file.read()
            taken = read_header(content).moment
            if (size := file.size) is None:
                decoded = decode_frame(content, 16)
                size = decoded.width, decoded.height
        except ImageError as error:
            self._left_out.update({each.id: str(error) for each in (file, *self._twins[file])})
            return []
        twins = [
            Member.of(twin, IDENTICAL if relation == KEEP else relation, size, taken) for twin in self._twins[file]
        ]
        return [Member.of(file, relation, size, taken), *twins]
