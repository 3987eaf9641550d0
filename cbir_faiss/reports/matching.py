"""Reports of `match` and `duplicates`. Each is one HTML file with its pictures inside, and no script."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from cbir_faiss.errors import CbirError
from cbir_faiss.images.decode import decode
from cbir_faiss.images.sources import ImageSource
from cbir_faiss.images.thumbnails import THUMBNAIL_SIZE, encode
from cbir_faiss.index import Index
from cbir_faiss.matching.duplicates.report import Duplicates, Member, in_units
from cbir_faiss.matching.search import Matches
from cbir_faiss.reports.rendering import data_url, render

MATCH_SIDE, COMPARING_SIDE = 480, 1200
MOST_LARGE = 300  # pictures. A page with more shows the rest as thumbnails, or it would be too heavy to open.


def matches_page(index: Index, results: Sequence[tuple[str, ImageSource | None, Matches]]) -> bytes:
    """Return a page that shows each match beside its query, with what they share outlined.

    Args:
        index: The index that was searched. A match whose file is away is shown as an outline alone.
        results: For each query, a title, its image, and its matches. Without an image, the title is its id.

    Raises:
        ImageError: If a query's own image can no longer be read.
    """
    stored = cache(partial(_stored, index, side=MATCH_SIDE))
    queries = [
        (title, stored(title) if image is None else _picture(image, MATCH_SIDE), matches)
        for title, image, matches in results
    ]
    return render("matches.html", queries=queries, stored=stored)


def duplicates_page(index: Index, report: Duplicates) -> bytes:
    """Return a page that shows each group side by side, and flips between its pictures at a large size."""
    members = (member for group in report.groups for member in group)
    sides = {member: COMPARING_SIDE if count < MOST_LARGE else THUMBNAIL_SIZE for count, member in enumerate(members)}

    def source(member: Member) -> str | None:
        side = min(sides[member], max(member.width, member.height))
        try:
            return _picture(member.id, side) if member.outside else _stored(index, member.id, side)
        except CbirError:
            return None

    return render(
        "duplicates.html",
        report=report,
        source=source,
        in_units=in_units,
        link=lambda path: Path(path).absolute().as_uri(),
    )


def _stored(index: Index, id: str, side: int) -> str | None:
    try:
        with index.snapshot() as snapshot:
            return _picture(snapshot.content(id), side)
    except CbirError:
        return None


def _picture(image: ImageSource, side: int) -> str:
    return data_url(encode(decode(image, side).image, "JPEG", quality=88))
