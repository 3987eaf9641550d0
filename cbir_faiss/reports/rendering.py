"""What all HTML output shares: the templates, and pictures that are held inside the HTML."""

from base64 import b64encode
from collections.abc import Callable
from typing import TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined

from cbir_faiss.errors import CbirError

Thumbnails: TypeAlias = Callable[[str], bytes]
"""Gives the JPEG of a stored image, as `Index.thumbnail` does."""

TEMPLATES = Environment(
    loader=PackageLoader("cbir_faiss.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: object) -> bytes:
    """Fill in a template, with all text escaped, and return it as UTF-8."""
    # A file's name may hold bytes that are not text.
    return TEMPLATES.get_template(template).render(values).encode(errors="replace")


def data_url(jpeg: bytes) -> str:
    """Return an address that holds the picture itself."""
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def stored_picture(thumbnail: Thumbnails, id: str) -> str | None:
    """Return a stored image's thumbnail as a data URL, or None if it can't be had, as when its file has gone."""
    try:
        return data_url(thumbnail(id))
    except CbirError:
        return None
