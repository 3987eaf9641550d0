"""Options that several commands share, and their syntax."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cbir_faiss import InputError
from cbir_faiss.errors import quoted
from cbir_faiss.images.names import is_image_name
from cbir_faiss.models import ISO_DATE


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
    Option(metavar="NAME", help="similar, meaning, color, texture, shape, copies, hierarchical, or a saved one."),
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
        metavar="KEY=VALUE",
        help="Filter by metadata; also KEY!=VALUE, KEY=1..5, KEY>=2024-06-01 and KEY=*. A key may be repeated.",
    ),
]
K = Annotated[int, Option("-k", metavar="N", help="How many hits to give.")]
Exclude = Annotated[list[str] | None, Option(metavar="ID", help="Leave this image out.")]
GroupBy = Annotated[str | None, Option(metavar="KEY", help="Keep the best hit for each value of this metadata key.")]
MaxDistance = Annotated[float | None, Option(metavar="D", help="Leave out hits that are farther than this.")]
Feedback = Annotated[str | None, Option(metavar="METHOD", help="ridge (the default), fei or fei-inverse.")]
Rerank = Annotated[str | None, Option(metavar="graph", help="Reorder by the collection's own neighborhoods.")]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The metadata column of the class. Default: the parent folder.")
]

NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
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
        "where": parse_where(where) if where else None,
    }
    return {name: value for name, value in (options | others).items() if value is not None}


def parse_weights(texts: list[str]) -> dict[str, float | list[float]]:
    weights: dict[str, float | list[float]] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if name in weights:
            raise InputError(f'"{name}" is given two weights.')
        values = numbers(value, float, f"a weight is NAME=NUMBER, not {quoted(text)}.") if equals else [1.0]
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
        raise InputError(f"a shortlist is NAME:N, as in moments-a:100, not {quoted(text)}.")
    return {"weights": parse_weights(names.split("+")), "k": int(keep)}


def parse_where(texts: list[str]) -> dict[str, Any]:
    """Return the filters as `where` takes them. Values for one key add up to a list, and tests to one dict."""
    where: dict[str, Any] = {}
    for text in texts:
        key, condition = _condition(text)
        earlier = where.get(key, type(condition)())
        if isinstance(earlier, list) and isinstance(condition, list):
            where[key] = earlier + condition
        elif isinstance(earlier, list) or isinstance(condition, list) or (earlier.keys() & condition) - {"not"}:
            raise InputError(f"the filters on {quoted(key)} clash: give it values, or each kind of test once.")
        else:
            unwanted = earlier.get("not", []) + condition.get("not", [])
            where[key] = earlier | condition | ({"not": unwanted} if unwanted else {})
    return where


def _condition(text: str) -> tuple[str, Any]:
    match = re.fullmatch(r"(.+?)(!=|>=|<=|=|>|<)(.*)", text, re.DOTALL)
    if not match or not match[1].strip():
        raise InputError(f"a filter is KEY=VALUE, KEY!=VALUE, KEY=LOW..HIGH or KEY>=LOW, not {quoted(text)}.")
    key, operator, value = match[1].strip(), match[2], match[3].strip()
    if operator in BOUNDS:
        return key, {BOUNDS[operator]: value}
    if value == "*":
        return key, {"exists": operator == "="}
    if operator == "!=":
        return key, {"not": [value]}
    ends = [end.strip() for end in value.split("..")]
    if (
        len(ends) == 2
        and any(ends)
        and all(not end or NUMBER.fullmatch(end) or ISO_DATE.fullmatch(end) for end in ends)
    ):
        return key, {bound: end for bound, end in zip(("gte", "lte"), ends, strict=True) if end}
    return key, [value]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
