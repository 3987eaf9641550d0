"""Hits for other programs: as CSV, or as a list of ids or paths."""

import csv
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from cbir_faiss import Hits, InputError
from cbir_faiss.errors import quoted
from cbir_faiss_cli.output import plain

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class HitsCsv:
    """A row for each hit: its query, rank, id and distance, and then the metadata `keys`."""

    COLUMNS = ("query", "rank", "id", "distance")

    def __init__(self, file: TextIO, keys: Sequence[str] = ()) -> None:
        self._writer, self._keys = csv.writer(file), keys
        self._writer.writerow(map(_cell, [*self.COLUMNS, *(f"metadata.{k}" if k in self.COLUMNS else k for k in keys)]))

    def write(self, title: str, hits: Hits, offset: int = 0) -> None:
        for rank, hit in enumerate(hits, offset + 1):
            values = map(hit.metadata.get, self._keys) if self._keys else ()
            self._writer.writerow(map(_cell, [title, rank, hit.id, hit.distance, *values]))


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value


def show_names(names: Iterable[str], null: bool) -> None:
    """Print ids or paths byte for byte, each ended by a new line or by NUL."""
    for name in names:
        if sys.stdout.isatty():
            name = plain(name)
        elif not null and ("\n" in name or "\r" in name):
            raise InputError(f"{quoted(name)} holds a line break, so it would be read as two. Add --null.")
        sys.stdout.buffer.write(os.fsencode(name) + (b"\0" if null else b"\n"))
    sys.stdout.buffer.flush()
