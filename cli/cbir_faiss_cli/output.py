"""Printing. Results go to standard output; progress and messages go to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import typer

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Return text that can't move the cursor or start a line, whatever a file's name holds."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def show(text: str = "") -> None:
    typer.echo(plain(text))


def say(text: str) -> None:
    typer.echo(plain(text), err=True)


def show_json(value: object) -> None:
    typer.echo(json.dumps(value))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 3) -> None:
    """Print aligned columns, numbers to the right. Nothing is ever cut short."""
    rows = list(rows)
    cells = [
        [f"{cell:.{digits}f}" if isinstance(cell, float) else plain(cell) for cell in row] for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [">" if isinstance(cell, int | float) else "<" for cell in (rows[0] if rows else header)]
    for row in cells:
        show(
            "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True)).rstrip()
        )


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Lend a callback that shows a rate and the time left: in place on a terminal, in a few lines in a log."""
    live, started, shown = sys.stderr.isatty(), None, 0.0

    def update(done: int, total: int) -> None:
        nonlocal started, shown
        now = time.monotonic()
        if started is None:
            started, shown = now, now
        if done and now > started and (done == total or now - shown > (0.1 if live else 5)):
            shown, rate = now, done / (now - started)
            left = timedelta(seconds=round((total - done) / rate))
            line = f"{done:,} of {total:,} {unit}, {rate:,.0f} a second, {left} left"
            bar = ("━" * (24 * done // total)).ljust(24, "·")
            typer.echo(f"\r{bar} {line}\x1b[K" if live else line, err=True, nl=not live)

    try:
        yield update
    finally:
        if live and started is not None:
            typer.echo(err=True)
