"""Reports of searches and evaluations. Each is one HTML file with its pictures inside, and no script."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from cbir_faiss.descriptors.palette import parse_palette
from cbir_faiss.images.decode import decode
from cbir_faiss.images.sources import ImageSource
from cbir_faiss.images.thumbnails import THUMBNAIL_SIZE, encode
from cbir_faiss.index import Index
from cbir_faiss.models import Query
from cbir_faiss.ranking.results import Hits
from cbir_faiss.reports.rendering import data_url, render, stored_picture
from cbir_faiss.reports.settings import describe_settings

if TYPE_CHECKING:
    from cbir_faiss.evaluation import Evaluation


class Section(NamedTuple):
    """One search on a contact sheet."""

    title: str
    query: Query
    image: ImageSource | None
    hits: Hits


def contact_sheet(index: Index, sections: Sequence[Section]) -> bytes:
    """Return a page that shows each search: what it asked for, its settings, and its hits.

    Args:
        index: The index that was searched, for the thumbnails. A hit that has none is shown without.
        sections: The searches, in order.

    Raises:
        ImageError: If a section's own image can no longer be read.
    """
    searches = [
        (section, _example(index, section), describe_settings(section.query, section.hits.weights))
        for section in sections
    ]
    return render("hits.html", searches=searches, thumbnail=cache(partial(stored_picture, index.thumbnail)))


def evaluation_page(rankings: "Mapping[str, Evaluation]") -> bytes:
    """Return a page that compares rankings, by their titles: a table of scores, and precision-recall curves.

    The curves are drawn overall, and for each class that every ranking was scored on.
    """
    names = sorted(set.intersection(*(set(each.classes) for each in rankings.values())))
    classes = {name: [each.classes[name] for each in rankings.values()] for name in names}
    unseen = any(each.unseen_precision != each.precision for each in rankings.values())
    return render("evaluation.html", rankings=rankings, classes=classes, unseen=unseen)


def _example(index: Index, section: Section) -> str | None:
    """Return a picture of what a search started from, if it has one."""
    query = section.query
    if section.image is not None:
        return data_url(encode(decode(section.image, THUMBNAIL_SIZE, query.box).image, "JPEG", quality=85))
    if query.palette is not None:
        return data_url(encode(_swatch(query.palette), "JPEG", quality=95))
    id = next(iter(query.relevant), None) if query.id is None else query.id
    return None if id is None else stored_picture(index.thumbnail, id)


def _swatch(palette: str) -> Image.Image:
    swatch, left = Image.new("RGB", (256, 192)), 0.0
    for color, share in parse_palette(palette):
        swatch.paste(color, (round(left), 0, *swatch.size))
        left += swatch.width * share
    return swatch
