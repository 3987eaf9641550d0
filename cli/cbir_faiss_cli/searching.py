"""Commands that find pictures."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

from cbir_faiss import Hits, ImageError, Index, InputError, Query
from cbir_faiss.errors import quoted
from cbir_faiss.images.sources import MAX_BYTES
from cbir_faiss.images.walk import walk
from cbir_faiss.models import parse
from cbir_faiss_cli import options
from cbir_faiss_cli.formats import HitsCsv, show_names
from cbir_faiss_cli.output import say, show, show_json, show_table

Ids = list[str] | None


class Format(StrEnum):
    ids = "ids"
    paths = "paths"
    csv = "csv"


def query(
    location: options.Location,
    images: Annotated[
        list[str] | None, Argument(metavar="IMAGE", help="Pictures or folders to search from; - is standard input.")
    ] = None,
    ids: Annotated[Ids, Option("--id", metavar="ID", help="Search from a stored image, and leave it out.")] = None,
    palette: Annotated[str | None, Option(metavar="COLORS", help="Search for colors: '#d22:3,navy:1'.")] = None,
    text: Annotated[str | None, Option(metavar="WORDS", help="Search by words, alone or with the above.")] = None,
    k: options.K = 20,
    offset: Annotated[int, Option(metavar="N", help="How many of the best hits to pass over.")] = 0,
    preset: options.Preset = None,
    weights: options.Weights = None,
    shortlist: options.Shortlist = None,
    exact: options.Exact = False,
    where: options.Where = None,
    exclude: options.Exclude = None,
    group_by: options.GroupBy = None,
    max_distance: options.MaxDistance = None,
    relevant: Annotated[Ids, Option(metavar="ID", help="Mark a good result.")] = None,
    irrelevant: Annotated[Ids, Option(metavar="ID", help="Mark a bad result.")] = None,
    feedback: options.Feedback = None,
    rerank: options.Rerank = None,
    box: Annotated[str | None, Option(metavar="X,Y,W,H", help="Use only this part of the image, in pixels.")] = None,
    ignore_background: Annotated[bool, Option("--ignore-background", help="Leave out a plain background.")] = False,
    as_json: options.AsJson = False,
    format: Annotated[Format | None, Option(help="Print this in place of a table.")] = None,
    null: Annotated[bool, Option("--null", "-0", help="End each id or path with NUL, for xargs -0.")] = False,
    html: options.Html = None,
) -> None:
    """Find images like a picture, an id, colors or words.

    Example: cbir-faiss query photos.cbir some.jpg --weight kdeh-hsv=2 --weight kdeh-edge=1
    """
    if as_json and format:
        raise InputError("give --json or --format, not both.")
    if null and format not in (Format.ids, Format.paths):
        raise InputError("--null works with --format ids or --format paths.")
    shared = options.ranking(
        preset,
        weights,
        shortlist,
        where,
        text=text,
        k=k,
        offset=offset,
        exact=exact,
        exclude=exclude,
        group_by=group_by,
        max_distance=max_distance,
        relevant=relevant,
        irrelevant=irrelevant,
        feedback=feedback,
        rerank=rerank,
        box=None if box is None else options.numbers(box, int, f"a box is X,Y,W,H in whole pixels, not {quoted(box)}."),
        ignore_background=ignore_background,
    )
    asked = _questions(parse(Query, shared), images or [], ids or [], palette)
    with Index.open(location) as index:
        table = HitsCsv(sys.stdout, list(index.metadata_keys())) if format is Format.csv else None
        sections = []
        for title, each, image, hits in _answers(index, asked):
            if html:
                sections.append((title, each, image, hits))
            if as_json:
                show_json({"query": title, **hits.as_dict()})
            elif table:
                table.write(title, hits, offset)
            elif format:
                show_names(_paths(index, hits) if format is Format.paths else (hit.id for hit in hits), null)
            else:
                title += f" and {quoted(text)}" if text not in (None, title) else ""
                _show_hits(title, hits, offset, learned=bool(relevant or irrelevant) and each.feedback != "ridge")
        if html:
            from cbir_faiss.reports.pages import Section, contact_sheet

            html.write_bytes(contact_sheet(index, [Section(*section) for section in sections]))
            say(f"Wrote {html}")


class _Question(NamedTuple):
    title: str
    query: Query
    image: str | bytes | None = None
    in_folder: bool = False


def _questions(query: Query, images: list[str], ids: list[str], palette: str | None) -> list[_Question]:
    asked = []
    for image in images:
        if image == "-":
            asked.append(_Question("-", query, sys.stdin.buffer.read(MAX_BYTES + 1)))
        elif Path(image).is_dir():
            asked += [_Question(path, query, path, in_folder=True) for path in _pictures_in(image)]
        else:
            asked.append(_Question(image, query, image))
    asked += [_Question(id, parse(Query, dict(query) | {"id": id})) for id in ids]
    if palette is not None:
        asked.append(_Question(palette, parse(Query, dict(query) | {"palette": palette})))
    if asked:
        return asked
    if query.text is None and not query.relevant:
        raise InputError("give an IMAGE, --id, --palette or --text to search from.")
    return [_Question(query.relevant[0] if query.text is None else query.text, query)]


def _pictures_in(folder: str) -> list[str]:
    listing = walk(Path(folder).resolve())
    for path, reason in listing.unreadable.items():
        say(f"Skipped {Path(folder, path)}: {reason}")
    if not listing.files:
        raise InputError(f"{folder} holds no pictures to search from.")
    return [str(Path(folder, file.path)) for file in listing.files]


def _answers(index: Index, asked: list[_Question]) -> Iterator[tuple[str, Query, str | bytes | None, Hits]]:
    """Yield each question's hits. A file that was only found in a folder is skipped if it can't be read."""
    said: set[str] = set()
    for title, query, image, in_folder in asked:
        try:
            hits = index.run(query, image)
        except ImageError as error:
            if not in_folder:
                raise
            say(f"Skipped: {error}")
            continue
        for note in hits.notes:
            if note not in said:
                said.add(note)
                say(f"Note: {note}")
        yield title, query, image, hits


def _paths(index: Index, hits: Hits) -> Iterator[str]:
    for hit in hits:
        if path := index.path(hit.id):
            yield str(path)
        else:
            say(f"Note: {quoted(hit.id)} has no file here, so it has no path.")


def _show_hits(title: str, hits: Hits, offset: int = 0, learned: bool = False) -> None:
    show(f"Like {title}:" if hits else f"Nothing like {title}: no image qualifies.")
    if hits:
        scored = hits[0].score is not None
        show_table(
            ["#", "id", *["score"] * scored, "distance", *hits[0].parts],
            (
                [rank, hit.id, *["" if hit.score is None else hit.score] * scored, hit.distance, *hit.parts.values()]
                for rank, hit in enumerate(hits, offset + 1)
            ),
            digits=4,
        )
    for name, weight in hits.weights.items() if learned else ():
        within = ",".join(f"{each:.3g}" for each in hits.components.get(name, ()))
        show(f"Weight of {name}: {weight:.3g}{within and f' ({within})'}")
    show()


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where it all goes.")] = Path("cbir-demo"),
) -> None:
    """Index and search a few sample pictures. It downloads nothing.

    Example: cbir-faiss demo
    """
    from cbir_faiss.demo import run_demo

    made = run_demo(output)
    say(f"Indexed {made.total} pictures in {made.location}")
    first = made.sections[0]
    _show_hits(first.title, first.hits)
    serve = shlex.join([*_own_command(), "serve", str(made.location)])
    show(f"Open {made.sheet} to see these and more, or browse with: {serve}")


def _own_command() -> list[str]:
    """Return how to run this program from the user's shell, whose PATH may not include its virtual environment."""
    script = Path(sys.argv[0])
    if script.suffix == ".py":
        return [sys.executable, "-m", "cbir_faiss_cli"]
    on_path = shutil.which(script.name)
    return [script.name if on_path and Path(on_path).resolve() == script.resolve() else str(script)]
