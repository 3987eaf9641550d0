"""Options that several commands share, and their syntax."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cbir_faiss import InputError
from cbir_faiss.images.walk import is_image_name


def _not_a_picture(path: Path | None) -> Path | None:
    """In `--html some.jpg`, the page's name was forgotten, and the picture would be lost."""
    if path and is_image_name(path.name):
        raise InputError(f"--html takes the name of a page to write, not {path}.")
    return path


Location = Annotated[str, Argument(metavar="INDEX", help="An index's folder, or a postgresql:// URL.")]
Folder = Annotated[str, Argument(metavar="INDEX", help="An index's folder.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[
    Path | None, Option(metavar="FILE", callback=_not_a_picture, help="Also write a page that needs no other file.")
]
Preset = Annotated[
    str | None,
    Option(metavar="NAME", help="similar (the default), color, texture, shape, copies, hierarchical, or a saved one."),
]
Weights = Annotated[
    list[str] | None,
    Option("--weight", metavar="NAME=W", help="Replace the preset's weights. NAME=W,W,... weights components."),
]
Shortlist = Annotated[
    list[str] | None,
    Option(metavar="NAME:N", help="First keep the best N by NAME, or by NAME=W+NAME=W. Repeat for more stages."),
]
Exact = Annotated[bool, Option("--exact", help="Scan everything, for the true top k.")]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE", help="Filter by metadata; also KEY=1..5 and KEY>=1. Repeat a key to allow several values."
    ),
]
Feedback = Annotated[str | None, Option(metavar="METHOD", help="ridge (the default), fei or fei-inverse.")]
Rerank = Annotated[str | None, Option(metavar="graph", help="Reorder by the collection's own neighborhoods.")]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The metadata column of the class. Default: the parent folder.")
]

NUMBER = r"[+-]?\d+(?:\.\d+)?"
BOUNDS = {">=": "gte", ">": "gt", "<=": "lte", "<": "lt"}


def ranking(
    preset: str | None,
    weights: list[str] | None,
    shortlist: list[str] | None = None,
    where: list[str] | None = None,
    **others: Any,
) -> dict[str, Any]:
    """Return the query model's fields. Those not given keep the model's defaults."""
    options = {
        "preset": preset,
        "weights": parse_weights(weights) if weights else None,
        "shortlist": [_stage(text) for text in shortlist] if shortlist else None,
        "where": _where(where) if where else None,
    }
    return {name: value for name, value in (options | others).items() if value is not None}


def parse_weights(texts: list[str]) -> dict[str, float | list[float]]:
    weights: dict[str, float | list[float]] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if name in weights:
            raise InputError(f'"{name}" is given two weights.')
        values = numbers(value, float, f'a weight is NAME=NUMBER, not "{text}".') if equals else [1.0]
        weights[name] = values if len(values) > 1 else values[0]
    return weights


def numbers(text: str, kind: type, complaint: str) -> list[Any]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise InputError(complaint) from None


def _stage(text: str) -> dict[str, Any]:
    names, _, keep = text.rpartition(":")
    if not (names and keep.isdecimal()):
        raise InputError(f'a shortlist is NAME:N, as in moments-a:100, not "{text}".')
    return {"weights": parse_weights(names.split("+")), "k": int(keep)}


def _where(texts: list[str]) -> dict[str, Any]:
    where: dict[str, Any] = {}
    for text in texts:
        match = re.fullmatch(r"(.+?)(>=|<=|=|>|<)(.*)", text, re.DOTALL)
        if not match:
            raise InputError(f'a filter is KEY=VALUE, KEY=LOW..HIGH or KEY>=NUMBER, not "{text}".')
        key, operator, value = match[1].strip(), match[2], match[3].strip()
        condition: Any = [value]
        if operator != "=":
            condition = {BOUNDS[operator]: value}
        elif value != ".." and (span := re.fullmatch(rf"({NUMBER})?\.\.({NUMBER})?", value)):
            condition = {bound: end for bound, end in zip(("gte", "lte"), span.groups(), strict=True) if end}
        earlier = where.get(key, type(condition)())
        if type(earlier) is not type(condition) or (isinstance(earlier, dict) and earlier.keys() & condition):
            raise InputError(f'the filters on "{key}" clash: give it values, or one range.')
        where[key] = earlier + condition if isinstance(condition, list) else earlier | condition
    return where


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
