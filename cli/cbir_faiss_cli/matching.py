"""Commands that find the same picture, as opposed to similar ones."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cbir_faiss import Duplicates, Index, InputError, Matches
from cbir_faiss.images.sources import MAX_BYTES
from cbir_faiss.matching.duplicates.report import in_units
from cbir_faiss.matching.search import Region
from cbir_faiss_cli import options
from cbir_faiss_cli.output import progress, say, show, show_json, show_table

MOST_LISTED = 10  # of the files that were left out


def match(
    location: options.Location,
    images: Annotated[
        list[str] | None, Argument(metavar="IMAGE", help="Pictures to look for. - reads one from standard input.")
    ] = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="Look for a stored image, and leave it out.")
    ] = None,
    k: Annotated[int, Option("-k", metavar="N", help="The most matches to show.")] = 20,
    where: options.Where = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Find the same picture, however it was edited. A logo finds its scenes too. Needs --also keypoints.

    Example: cbir-faiss match photos.cbir screenshot.png --html matches.html
    """
    if not (images or ids):
        raise InputError("give an IMAGE or --id to match.")
    asked: list[tuple[str, str | bytes | None]] = [
        (image, sys.stdin.buffer.read(MAX_BYTES + 1) if image == "-" else image) for image in images or ()
    ]
    asked += [(id, None) for id in ids or ()]
    conditions = options.parse_where(where) if where else None
    with Index.open(location) as index:
        results: list[tuple[str, str | bytes | None, Matches]] = []
        for title, image in asked:
            matches = index.match(image, id=title if image is None else None, k=k, where=conditions)
            for note in () if results else matches.notes:
                say(f"Note: {note}")
            results.append((title, image, matches))
            if as_json:
                show_json({"query": title, **matches.as_dict()})
            else:
                _show_matches(title, matches)
        if html:
            from cbir_faiss.reports.matching import matches_page

            html.write_bytes(matches_page(index, results))
            say(f"Wrote {html}")


def _show_matches(title: str, matches: Matches) -> None:
    show(f"Matches for {title}:" if matches else f"No match for {title}.")
    if matches:
        show_table(
            ["#", "id", "score", "there (x,y,w,h)", "in the query"],
            (
                [rank, each.id, each.score, _box(each.region), _box(each.query_region)]
                for rank, each in enumerate(matches, 1)
            ),
            digits=2,
        )
    show()


def _box(region: Region) -> str:
    xs, ys = zip(*region, strict=True)
    return ",".join(str(round(each)) for each in (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)))


def duplicates(
    location: options.Location,
    folder: Annotated[
        Path | None, Option("--folder", metavar="FOLDER", help="Tell which of its files the index has already.")
    ] = None,
    where: options.Where = None,
    threshold: Annotated[
        float | None, Option(metavar="D", help="Group look-alikes within this distance (try 0.06), unverified.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="Group look-alikes by this preset, unverified.")] = None,
    weights: options.Weights = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Group copies of one picture. Keeping only the first of each group loses no picture. Nothing is ever deleted.

    Example: cbir-faiss duplicates photos.cbir --html duplicates.html
    """
    with Index.open(location) as index:
        with progress("steps") as update:
            report = index.duplicates_report(
                threshold, progress=update, folder=folder, **options.ranking(preset, weights, where=where)
            )
        for id, reason in list(report.left_out.items())[:MOST_LISTED]:
            say(f"Left out {id}: {reason}")
        if len(report.left_out) > MOST_LISTED:
            say(f"Left out {len(report.left_out) - MOST_LISTED:,} more. --json lists them all.")
        for note in report.notes:
            say(f"Note: {note}")
        if as_json:
            show_json(report.as_dict())
        else:
            _show_groups(report)
        if html:
            from cbir_faiss.reports.matching import duplicates_page

            html.write_bytes(duplicates_page(index, report))
            say(f"Wrote {html}")


def _show_groups(report: Duplicates) -> None:
    rows = [
        [
            number,
            each.relation,
            f"{each.width} × {each.height}",
            "" if each.bytes is None else in_units(each.bytes),
            (each.date or "")[:10],
            each.id,
            each.path or "",
        ]
        for number, group in enumerate(report.groups, 1)
        for each in group
    ]
    if rows:
        show_table(["group", "relation", "pixels", "size", "date", "id", "path"], rows)
    for path in report.new or ():
        show(f"New: {path}")
    show(report.summary())
