"""HTML reports. Each is one file with its pictures inside, and no script."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from cbir_faiss.descriptors.palette import parse_palette
from cbir_faiss.errors import ImageError, UnknownIdError
from cbir_faiss.images.decode import ImageSource, decode
from cbir_faiss.images.thumbnails import THUMBNAIL_SIZE, encode
from cbir_faiss.index import Index
from cbir_faiss.models import Query
from cbir_faiss.ranking.results import Hits

if TYPE_CHECKING:
    from cbir_faiss.evaluation import Evaluation


class Section(NamedTuple):
    """One search on a contact sheet."""

    title: str
    query: Query
    image: ImageSource | None
    hits: Hits


def contact_sheet(index: Index, sections: Sequence[Section]) -> bytes:
    return _render(
        "hits.html", thumbnail=partial(_thumbnail, index), sections=[(each, _example(index, each)) for each in sections]
    )


def duplicates_page(index: Index, groups: Sequence[Sequence[str]]) -> bytes:
    return _render(
        "duplicates.html",
        thumbnail=partial(_thumbnail, index),
        groups=[[(id, index.metadata(id)) for id in group] for group in groups],
    )


def evaluation_page(rankings: "Mapping[str, Evaluation]") -> bytes:
    names = sorted(set.intersection(*(set(each.classes) for each in rankings.values())))
    classes = {name: [each.classes[name] for each in rankings.values()] for name in names}
    unseen = any(each.unseen_precision != each.precision for each in rankings.values())
    return _render("evaluation.html", rankings=rankings, classes=classes, unseen=unseen)


def _render(template: str, **values: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values).encode(errors="replace")


def _thumbnail(index: Index, id: str) -> str | None:
    try:
        return _data_url(index.thumbnail(id))
    except (ImageError, UnknownIdError):
        return None


def _example(index: Index, section: Section) -> str | None:
    query = section.query
    if section.image is not None:
        return _data_url(encode(decode(section.image, THUMBNAIL_SIZE, query.box).image, "JPEG", quality=85))
    if query.palette is None:
        return _thumbnail(index, query.relevant[0] if query.id is None else query.id)
    swatch, left = Image.new("RGB", (256, 192)), 0.0
    for color, share in parse_palette(query.palette):
        swatch.paste(color, (round(left), 0, *swatch.size))
        left += swatch.width * share
    return _data_url(encode(swatch, "JPEG", quality=95))


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
